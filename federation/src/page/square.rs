//! Plots of one share against another, with the diagonal on which they are equal.

use tacita_data::escape::html;

use super::plot::{Frame, colour, stroke};

/// Leaves a square between the axes.
const SIZE: [f64; 2] = [360.0, 336.0];

/// A point of a line.
#[derive(Clone, Copy)]
pub struct Mark {
    /// Across.
    pub x: f64,
    /// Up.
    pub y: f64,
    /// Of `y`. A point that has one is drawn as a dot with a whisker.
    pub interval: Option<[f64; 2]>,
}

/// Both axes run from zero to the same number.
pub struct SquarePlot<'a> {
    /// Above the plot.
    pub title: &'a str,
    /// Below it.
    pub x_label: &'a str,
    /// Left of it.
    pub y_label: &'a str,
    /// Each has a name, and a colour by its place. Only the first has whiskers, which would hide each other.
    pub lines: Vec<(&'a str, Vec<Mark>)>,
}

impl SquarePlot<'_> {
    pub(super) fn to_svg(&self) -> String {
        let first = self.lines.iter().position(|(_, marks)| !marks.is_empty());
        let whisker = |place, mark: &Mark| mark.interval.filter(|_| Some(place) == first);
        let reach = |(place, (_, marks)): (usize, &(&str, Vec<Mark>))| {
            let of_mark = |mark| whisker(place, mark).map_or(mark.y, |[_, high]| high).max(mark.x);
            marks.iter().map(of_mark).fold(0.0, f64::max)
        };
        let end = self.lines.iter().enumerate().map(reach).fold(0.0, f64::max);
        let mut frame = Frame::new(
            SIZE,
            [self.x_label, self.y_label],
            super::plot::Scale::Linear,
            [(end, end)].into_iter(),
        );
        let end = frame.across.end();
        frame.line([(0.0, 0.0), (end, end)], "stroke=\"#9aa5b4\" style=\"stroke-width:1\"");
        for (place, (_, marks)) in self.lines.iter().enumerate().rev() {
            frame.line(marks.iter().map(|mark| (mark.x, mark.y)), &stroke(place));
            for mark in marks.iter().filter(|mark| mark.interval.is_some()) {
                let thin = format!("stroke=\"{}\" style=\"stroke-width:1.2\"", colour(place));
                frame.line(whisker(place, mark).into_iter().flatten().map(|y| (mark.x, y)), &thin);
                let (x, y, fill) =
                    (frame.across.place(mark.x), frame.up.place(mark.y), colour(place));
                frame.svg +=
                    &format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"3.2\" fill=\"{fill}\"/>");
            }
        }
        format!("<div><h4>{}</h4>{}</div>", html(self.title), frame.finish())
    }
}

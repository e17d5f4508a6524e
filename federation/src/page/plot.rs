//! Line plots as inline SVG.

use tacita_data::escape::html;

/// From the palette of Okabe and Ito, which colour-blind readers can tell apart.
pub(super) const COLOURS: [&str; 5] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"];

/// Lines differ in these too, for print without colour.
const DASHES: [&str; 4] = ["none", "7 4", "1 4", "9 4 1 4"];

pub(super) const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 300.0;
const LEFT: f64 = 62.0;
/// Above a frame, beside it and below it.
const MARGINS: [f64; 3] = [12.0, 20.0, 46.0];

/// One line of a plot.
pub struct Series<'a> {
    /// For the legend.
    pub name: &'a str,
    /// Points that are not finite are left out.
    pub points: Vec<(f64, f64)>,
}

/// Lines over two axes.
pub struct LinePlot<'a> {
    /// Below the plot.
    pub x_label: &'a str,
    /// Left of the plot.
    pub y_label: &'a str,
    /// Each has a colour of its own.
    pub series: Vec<Series<'a>>,
}

impl Series<'_> {
    fn finite(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.points.iter().copied().filter(|(x, y)| x.is_finite() && y.is_finite())
    }
}

impl LinePlot<'_> {
    pub(super) fn to_svg(&self, scale: Scale, has_dots: bool) -> String {
        let points = self.series.iter().flat_map(Series::finite);
        let mut frame = Frame::new([WIDTH, HEIGHT], [self.x_label, self.y_label], scale, points);
        for (place, series) in self.series.iter().enumerate() {
            frame.line(series.finite(), &stroke(place));
            for (x, y) in series.finite().filter(|_| has_dots) {
                frame.svg += &dot(frame.across.place(x), frame.up.place(y), 3, colour(place));
            }
        }
        frame.finish() + &legend(self.series.iter().map(|series| series.name).enumerate())
    }
}

/// Of both axes.
#[derive(Clone, Copy)]
pub(super) enum Scale {
    /// It includes zero.
    Linear,
    /// For positive values.
    Logarithmic,
}

/// A picture with two axes, to draw on in their units.
pub(super) struct Frame {
    pub across: Axis,
    pub up: Axis,
    pub svg: String,
}

impl Frame {
    /// With room for these points.
    pub fn new(
        [width, height]: [f64; 2],
        [x_label, y_label]: [&str; 2],
        scale: Scale,
        points: impl Iterator<Item = (f64, f64)> + Clone,
    ) -> Self {
        let (top, right, bottom) = (MARGINS[0], width - MARGINS[1], height - MARGINS[2]);
        let across = Axis::of(scale, points.clone().map(|(x, _)| x), LEFT, right);
        let up = Axis::of(scale, points.map(|(_, y)| y), bottom, top);
        let name = html(&format!("{y_label} by {x_label}"));
        let mut svg =
            format!("<svg viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{name}\">\n");
        for (y, label) in up.ticks() {
            svg += &format!("<line x1=\"{LEFT}\" x2=\"{right}\" y1=\"{y:.1}\" y2=\"{y:.1}\"/>");
            svg += &text(LEFT - 8.0, y + 4.0, "end", &label);
        }
        for (x, label) in across.ticks() {
            svg += &format!(
                "<line x1=\"{x:.1}\" x2=\"{x:.1}\" y1=\"{top}\" y2=\"{}\"/>",
                bottom + 4.0
            );
            svg += &text(x, bottom + 19.0, "middle", &label);
        }
        svg += &text(LEFT.midpoint(right), height - 6.0, "middle", x_label);
        let y_label = text(-top.midpoint(bottom), 14.0, "middle", y_label);
        Self { across, up, svg: svg + &format!("<g transform=\"rotate(-90)\">{y_label}</g>") }
    }

    /// Joins the points. `stroke` holds the line's attributes.
    pub fn line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, stroke: &str) {
        let point = |(x, y)| format!("{:.1},{:.1}", self.across.place(x), self.up.place(y));
        let path: Vec<_> = points.into_iter().map(point).collect();
        // A first segment of no length shows a lone point as a dot.
        if let Some(first) = path.first() {
            self.svg +=
                &format!("<path class=\"line\" d=\"M{first}L{}\" {stroke}/>\n", path.join(" "));
        }
    }

    pub fn finish(self) -> String {
        self.svg + "</svg>\n"
    }
}

pub(super) fn colour(place: usize) -> &'static str {
    COLOURS[place % COLOURS.len()]
}

/// The attributes of the line in this place.
pub(super) fn stroke(place: usize) -> String {
    format!("stroke=\"{}\" stroke-dasharray=\"{}\"", colour(place), DASHES[place % DASHES.len()])
}

/// Each name beside a piece of the line in its place.
pub(super) fn legend<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> String {
    let entry = |(place, name)| {
        let piece = format!("<path class=\"line\" d=\"M2,5h26\" {}/>", stroke(place));
        format!("<span><svg viewBox=\"0 0 30 10\">{piece}</svg>{}</span>", html(name))
    };
    format!("<figcaption>{}</figcaption>\n", lines.map(entry).collect::<String>())
}

pub(super) fn dot(x: f64, y: f64, radius: u8, colour: &str) -> String {
    format!("<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\" fill=\"{colour}\"/>")
}

pub(super) fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>\n", html(text))
}

/// The whole multiples of `step` from `first` to `last`, between two places in the picture.
pub(super) struct Axis {
    step: f64,
    first: i32,
    last: i32,
    from: f64,
    to: f64,
    scale: Scale,
}

impl Axis {
    const MOST_STEPS: f64 = 6.0;

    pub fn around(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let (low, high) = values.fold((0f64, 0f64), |(low, high), it| (low.min(it), high.max(it)));
        let least = if high > low { (high - low) / Self::MOST_STEPS } else { 1.0 };
        let decade = 10f64.powf(least.log10().floor());
        let round = [1.0, 2.0, 5.0].map(|factor| factor * decade);
        let step = round.into_iter().find(|&step| step >= least).unwrap_or(10.0 * decade);
        let first = (low / step).floor() as i32;
        Self {
            step,
            first,
            last: ((high / step).ceil() as i32).max(first + 1),
            from,
            to,
            scale: Scale::Linear,
        }
    }

    fn of(scale: Scale, values: impl Iterator<Item = f64> + Clone, from: f64, to: f64) -> Self {
        let Scale::Logarithmic = scale else { return Self::around(values, from, to) };
        let decades = values.map(|value| value.log10().clamp(-12.0, 12.0));
        let first = decades.clone().fold(12.0, f64::min).floor() as i32;
        let last = (decades.fold(-12.0, f64::max).ceil() as i32).max(first + 1);
        Self { step: 1.0, first, last, from, to, scale }
    }

    pub fn place(&self, value: f64) -> f64 {
        let value = if let Scale::Logarithmic = self.scale { value.log10() } else { value };
        let part = (value / self.step - f64::from(self.first)) / f64::from(self.last - self.first);
        self.from + part * (self.to - self.from)
    }

    /// The value at its last tick.
    pub fn end(&self) -> f64 {
        f64::from(self.last) * self.step
    }

    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = -self.step.log10().floor() as usize;
        (self.first..=self.last).map(move |index| {
            let (value, decimals) = match self.scale {
                Scale::Linear => (f64::from(index) * self.step, decimals),
                Scale::Logarithmic => (10f64.powi(index), (-index).max(0) as usize),
            };
            (self.place(value), format!("{value:.decimals$}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let labels = |values: &[f64]| -> Vec<String> {
            Axis::around(values.iter().copied(), 0.0, 1.0).ticks().map(|(_, label)| label).collect()
        };
        assert_eq!(labels(&[0.31, 0.69]), ["0.0", "0.2", "0.4", "0.6", "0.8"]);
        assert_eq!(labels(&[-3.0, 40.0]), ["-10", "0", "10", "20", "30", "40"]);
        assert_eq!(labels(&[]), ["0", "1"]);
    }
}

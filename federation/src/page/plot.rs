//! Line plots as inline SVG.

use tacita_data::escape::html;

/// From the palette of Okabe and Ito, which colour-blind readers can tell apart.
pub(super) const COLOURS: [&str; 5] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"];

pub(super) const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 320.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 20.0;
const TOP: f64 = 34.0;
const BOTTOM: f64 = HEIGHT - 46.0;
const LEGEND_STEP: f64 = 200.0;

/// One line of a plot.
pub struct Series<'a> {
    /// For the legend.
    pub name: &'a str,
    /// Points that are not finite are left out.
    pub points: Vec<(f64, f64)>,
}

/// Both axes are linear and include zero.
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
    pub(super) fn to_svg(&self) -> String {
        let points = self.series.iter().flat_map(Series::finite);
        let across = Axis::around(points.clone().map(|(x, _)| x), LEFT, RIGHT);
        let up = Axis::around(points.map(|(_, y)| y), BOTTOM, TOP);
        let mut svg = format!("<svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\">\n");
        for (y, label) in up.ticks() {
            svg += &format!("<line x1=\"{LEFT}\" x2=\"{RIGHT}\" y1=\"{y:.1}\" y2=\"{y:.1}\"/>");
            svg += &text(LEFT - 8.0, y + 4.0, "end", &label);
        }
        svg.extend(across.ticks().map(|(x, label)| text(x, BOTTOM + 18.0, "middle", &label)));
        svg += &text((LEFT + RIGHT) / 2.0, HEIGHT - 6.0, "middle", self.x_label);
        let y_label = text(-(TOP + BOTTOM) / 2.0, 14.0, "middle", self.y_label);
        svg += &format!("<g transform=\"rotate(-90)\">{y_label}</g>");

        for (place, series) in self.series.iter().enumerate() {
            let point = |(x, y)| format!("{:.1},{:.1}", across.place(x), up.place(y));
            let path: Vec<_> = series.finite().map(point).collect();
            // A first segment of no length shows a lone point as a dot.
            let line = path.first().map(|first| format!("M{first}L{}", path.join(" ")));
            let key = LEFT + LEGEND_STEP * place as f64;
            svg += &format!(
                "<path d=\"M{key},12h20{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2.5\" \
                 stroke-linecap=\"round\" stroke-linejoin=\"round\"/>",
                line.unwrap_or_default(),
                COLOURS[place % COLOURS.len()]
            );
            svg += &text(key + 28.0, 16.0, "start", series.name);
        }
        svg + "</svg>\n"
    }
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
        Self { step, first, last: ((high / step).ceil() as i32).max(first + 1), from, to }
    }

    pub fn place(&self, value: f64) -> f64 {
        let part = (value / self.step - f64::from(self.first)) / f64::from(self.last - self.first);
        self.from + part * (self.to - self.from)
    }

    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = -self.step.log10().floor() as usize;
        let values = (self.first..=self.last).map(|index| f64::from(index) * self.step);
        values.map(move |value| (self.place(value), format!("{value:.decimals$}")))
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

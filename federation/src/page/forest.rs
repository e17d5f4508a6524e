//! Forest plots as inline SVG.

use super::plot::{Axis, COLOURS, WIDTH, text};

const LEFT: f64 = 190.0;
const RIGHT: f64 = WIDTH - 200.0;
const TOP: f64 = 10.0;
const ROW: f64 = 24.0;
const NAME_CHARACTERS: usize = 24;
/// The ratios that may be marked, with their reciprocals, and the least room between two marks.
const RATIOS: [f64; 11] = [1.01, 1.02, 1.05, 1.1, 1.25, 2.0, 5.0, 10.0, 20.0, 100.0, 1000.0];
const MARK_ROOM: f64 = 42.0;

/// One estimate.
pub struct Effect {
    /// Left of the plot.
    pub name: String,
    /// For a ratio, its logarithm.
    pub estimate: f64,
    /// Likewise.
    pub interval: [f64; 2],
    /// Right of the plot.
    pub text: String,
}

/// Estimates with their intervals, about the line of no effect.
pub struct ForestPlot<'a> {
    /// Below the plot.
    pub label: &'a str,
    /// Whether the axis is logarithmic.
    pub are_ratios: bool,
    /// From top to bottom.
    pub effects: Vec<Effect>,
}

impl ForestPlot<'_> {
    pub(super) fn to_svg(&self) -> String {
        let reach =
            if self.are_ratios { RATIOS[RATIOS.len() - 1].ln() } else { f64::from(f32::MAX) };
        let within = |value: f64| value.clamp(-reach, reach);
        let ends = self.effects.iter().flat_map(|effect| effect.interval).map(within);
        let (axis, bottom) =
            (Axis::around(ends, LEFT, RIGHT), TOP + ROW * self.effects.len() as f64);
        let mut svg = format!("<svg viewBox=\"0 0 {WIDTH} {}\" role=\"img\">\n", bottom + 44.0);
        for (x, label) in if self.are_ratios { ratio_marks(&axis) } else { axis.ticks().collect() }
        {
            svg += &format!("<line x1=\"{x:.1}\" x2=\"{x:.1}\" y1=\"{TOP}\" y2=\"{bottom}\"/>");
            svg += &text(x, bottom + 16.0, "middle", &label);
        }
        svg += &format!("<path d=\"M{:.1},{TOP}V{bottom}\" stroke=\"#556070\"/>", axis.place(0.0));
        svg += &text(LEFT.midpoint(RIGHT), bottom + 38.0, "middle", self.label);
        for (row, Effect { name, estimate, interval: [low, high], text: figures }) in
            self.effects.iter().enumerate()
        {
            let (y, colour) = (TOP + ROW * (row as f64 + 0.5), COLOURS[0]);
            let [x, low, high] = [estimate, low, high].map(|&value| axis.place(within(value)));
            let mut short: String = name.chars().take(NAME_CHARACTERS).collect();
            short.extend((short.len() < name.len()).then_some('…'));
            svg += &format!(
                "<path d=\"M{low:.1},{y}H{high:.1}\" stroke=\"{colour}\" stroke-width=\"2\"/>\
                 <circle cx=\"{x:.1}\" cy=\"{y}\" r=\"4\" fill=\"{colour}\"/>"
            );
            svg += &(text(0.0, y + 4.0, "start", &short) + &text(WIDTH, y + 4.0, "end", figures));
        }
        svg + "</svg>\n"
    }
}

/// From 1 outwards, as far as the axis goes.
fn ratio_marks(axis: &Axis) -> Vec<(f64, String)> {
    let mut marks = vec![(axis.place(0.0), "1".to_owned())];
    for ratio in RATIOS.into_iter().flat_map(|ratio| [ratio, ratio.recip()]) {
        let round = if ratio < 0.01 { ratio } else { (100.0 * ratio).round() / 100.0 };
        let x = axis.place(round.ln());
        if (LEFT..=RIGHT).contains(&x)
            && marks.iter().all(|(other, _)| (x - other).abs() >= MARK_ROOM)
        {
            marks.push((x, round.to_string()));
        }
    }
    marks
}

//! Forest plots as inline SVG.

use super::plot::{Axis, COLOURS, WIDTH, dot, text};

const LEFT: f64 = 190.0;
/// About the width of a digit.
const CHARACTER: f64 = 7.5;
const TOP: f64 = 10.0;
const ROW: f64 = 24.0;
const NAME_CHARACTERS: usize = 24;
/// The ratios that may be marked, with their reciprocals, and the least room between two marks.
const RATIOS: [f64; 11] = [1.01, 1.02, 1.05, 1.1, 1.25, 2.0, 5.0, 10.0, 20.0, 100.0, 1000.0];
const MARK_ROOM: f64 = 42.0;
/// An interval dwarfs another if it reaches this many times as far, and for a ratio beyond a plain one.
const RATIO_LEAP: f64 = 8.0;
const DIFFERENCE_LEAP: f64 = 100.0;
const PLAIN_RATIO: f64 = 20.0;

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

impl Effect {
    fn reach(&self) -> f64 {
        self.interval[0].abs().max(self.interval[1].abs())
    }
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
    /// How far from no effect an interval may reach, and still stretch the axis. One that dwarfs
    /// half of them or more, as with a column in tiny units, would squeeze those into a line.
    fn reach(&self) -> f64 {
        let mut reaches: Vec<f64> = self.effects.iter().map(Effect::reach).collect();
        reaches.sort_by(f64::total_cmp);
        let (least, most, leap) = if self.are_ratios {
            (PLAIN_RATIO.ln(), RATIOS[RATIOS.len() - 1].ln(), RATIO_LEAP)
        } else {
            (0.0, f32::MAX.into(), DIFFERENCE_LEAP)
        };
        let mut upper = reaches[reaches.len().saturating_sub(1) / 2..].windows(2);
        upper.find(|two| two[1] > leap * two[0]).map_or(most, |two| two[0].clamp(least, most))
    }

    pub(super) fn to_svg(&self) -> String {
        let reach = self.reach();
        let on_scale = self.effects.iter().filter(|effect| effect.reach() <= reach);
        // The others' estimates may yet be near.
        let estimates = self.effects.iter().map(|it| it.estimate).filter(|it| it.abs() <= reach);
        let ends = on_scale.flat_map(|effect| effect.interval).chain(estimates);
        let longest = self.effects.iter().map(|it| it.text.chars().count()).max().unwrap_or(0);
        let right = WIDTH - 20.0 - CHARACTER * longest.clamp(24, 48) as f64;
        let (axis, bottom) =
            (Axis::around(ends, LEFT, right), TOP + ROW * self.effects.len() as f64);
        // Rounding may put an end of the axis a little beyond itself.
        let is_on = |x: f64| (LEFT - 0.01..=right + 0.01).contains(&x);
        let mut svg = format!("<svg viewBox=\"0 0 {WIDTH} {}\" role=\"img\">\n", bottom + 60.0);
        for (x, label) in
            if self.are_ratios { ratio_marks(&axis, right) } else { axis.ticks().collect() }
        {
            svg += &format!("<line x1=\"{x:.1}\" x2=\"{x:.1}\" y1=\"{TOP}\" y2=\"{bottom}\"/>");
            svg += &text(x, bottom + 16.0, "middle", &label);
        }
        svg += &format!("<path d=\"M{:.1},{TOP}V{bottom}\" stroke=\"#556070\"/>", axis.place(0.0));
        svg += &text(LEFT.midpoint(right), bottom + 38.0, "middle", self.label);
        if self.effects.iter().flat_map(|it| it.interval).any(|end| !is_on(axis.place(end))) {
            svg += &text(LEFT.midpoint(right), bottom + 55.0, "middle", "an arrow: off the scale");
        }
        for (row, Effect { name, estimate, interval: [low, high], text: figures }) in
            self.effects.iter().enumerate()
        {
            let (y, colour) = (TOP + ROW * (row as f64 + 0.5), COLOURS[0]);
            let [x, low, high] = [estimate, low, high].map(|&value| axis.place(value));
            let mut short: String = name.chars().take(NAME_CHARACTERS).collect();
            short.extend((short.len() < name.len()).then_some('…'));
            let [from, to] = [low, high].map(|end| end.clamp(LEFT, right));
            svg += &format!(
                "<path d=\"M{from:.1},{y}H{to:.1}\" stroke=\"{colour}\" stroke-width=\"2\"/>"
            );
            for (tip, back) in [(LEFT, 9.0), (right, -9.0)] {
                if [low, high].iter().any(|&end| !is_on(end) && (tip - end) * back > 0.0) {
                    svg += &format!("<path d=\"M{tip},{y}l{back},-5v10z\" fill=\"{colour}\"/>");
                }
            }
            svg.extend(is_on(x).then(|| dot(x, y, 4, colour)));
            svg += &(text(0.0, y + 4.0, "start", &short) + &text(WIDTH, y + 4.0, "end", figures));
        }
        svg + "</svg>\n"
    }
}

/// From 1 outwards, as far as the axis goes.
fn ratio_marks(axis: &Axis, right: f64) -> Vec<(f64, String)> {
    let mut marks = vec![(axis.place(0.0), "1".to_owned())];
    for ratio in RATIOS.into_iter().flat_map(|ratio| [ratio, ratio.recip()]) {
        let round = if ratio < 0.01 { ratio } else { (100.0 * ratio).round() / 100.0 };
        let x = axis.place(round.ln());
        if (LEFT..=right).contains(&x)
            && marks.iter().all(|(other, _)| (x - other).abs() >= MARK_ROOM)
        {
            marks.push((x, round.to_string()));
        }
    }
    marks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_effect_that_would_squeeze_the_others_has_an_arrow_and_no_dot() {
        let drawn = |are_ratios, estimates: &[f64]| {
            let effect = |&estimate: &f64| Effect {
                name: "a".into(),
                estimate,
                interval: [estimate - 0.5, estimate + 0.5],
                text: String::new(),
            };
            let effects = estimates.iter().map(effect).collect();
            let svg = ForestPlot { label: "", are_ratios, effects }.to_svg();
            ["<circle", "v10z", "off the scale"].map(|part| svg.matches(part).count())
        };
        assert_eq!([drawn(true, &[0.1, 2.0]), drawn(false, &[0.5, 20.0])], [[2, 0, 0]; 2]);
        let squeezing =
            [drawn(true, &[0.1, 6.0]), drawn(true, &[3.0, 9.0]), drawn(false, &[0.5, -1e6])];
        assert_eq!(squeezing, [[1, 1, 1]; 3]);
    }
}

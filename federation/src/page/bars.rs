//! Stacked horizontal bars as inline SVG.

use super::plot::{COLOURS, WIDTH, text};

const LEFT: f64 = 150.0;
/// What fits left of the bars.
const NAME_CHARACTERS: usize = 19;
const LONGEST: f64 = WIDTH - LEFT - 80.0;
const TOP: f64 = 30.0;
const ROW: f64 = 24.0;
const LEGEND_STEP: f64 = 112.0;

/// Bars on one scale, each made of the same parts.
pub struct BarPlot<'a> {
    /// The parts of a bar.
    pub legend: &'a [&'a str],
    /// Each bar's name and parts.
    pub bars: Vec<(String, Vec<f64>)>,
    /// Writes a bar's total.
    pub unit: fn(f64) -> String,
}

impl BarPlot<'_> {
    pub(super) fn to_svg(&self) -> String {
        let totals = self.bars.iter().map(|(_, parts)| parts.iter().sum::<f64>());
        let scale = LONGEST / totals.clone().fold(f64::MIN_POSITIVE.sqrt(), f64::max);
        let height = TOP + ROW * self.bars.len() as f64;
        let mut svg = format!("<svg viewBox=\"0 0 {WIDTH} {height}\" role=\"img\">\n");
        for (place, name) in self.legend.iter().enumerate() {
            let x = LEFT + LEGEND_STEP * place as f64;
            svg += &(block(x, 2.0, 12.0, place) + &text(x + 17.0, 15.0, "start", name));
        }
        for (row, ((name, parts), total)) in self.bars.iter().zip(totals).enumerate() {
            let (mut x, y) = (LEFT, TOP + ROW * row as f64);
            let cut = name.char_indices().nth(NAME_CHARACTERS).map(|(end, _)| &name[..end]);
            svg += &text(
                LEFT - 8.0,
                y + 13.0,
                "end",
                &cut.map_or(name.clone(), |it| format!("{it}…")),
            );
            for (place, part) in parts.iter().enumerate() {
                svg += &block(x, y, part * scale, place);
                x += part * scale;
            }
            svg += &text(x + 6.0, y + 13.0, "start", &(self.unit)(total));
        }
        svg + "</svg>\n"
    }
}

fn block(x: f64, y: f64, width: f64, place: usize) -> String {
    let fill = COLOURS[place % COLOURS.len()];
    format!("<rect x=\"{x:.1}\" y=\"{y}\" width=\"{width:.1}\" height=\"17\" fill=\"{fill}\"/>")
}

//! A report as one HTML file, with no script and nothing to fetch. All text given stays text.

mod bars;
mod forest;
mod plot;
mod square;

use std::fmt::Display;

use tacita_data::escape::html;

pub use bars::BarPlot;
pub use forest::{Effect, ForestPlot};
pub use plot::{LinePlot, Series};
pub use square::{Mark, SquarePlot};

const STYLE: &str = include_str!("style.css");

/// A page, written from top to bottom.
pub struct Page {
    title: String,
    body: String,
}

impl Page {
    /// The title is also its first heading.
    pub fn new(title: &str) -> Self {
        Self { title: html(title), body: String::new() }
    }

    /// Begins a section.
    pub fn heading(&mut self, text: &str) {
        self.body += &element("h2", text);
    }

    /// Begins a part of a section.
    pub fn subheading(&mut self, text: &str) {
        self.body += &element("h3", text);
    }

    /// Small print, as under a table or a plot.
    pub fn note(&mut self, text: &str) {
        self.body += &format!("<p class=\"note\">{}</p>\n", html(text));
    }

    /// Keeps the text's line ends and indents.
    pub fn text(&mut self, text: &str) {
        let lines: Vec<_> = text.lines().map(html).collect();
        self.body += &format!("<p>{}</p>\n", lines.join("\n"));
    }

    /// A row of large figures, each with its caption. A second line of a figure is small print.
    pub fn figures(&mut self, figures: &[(&str, String)]) {
        let figure = |(caption, value): &(&str, String)| {
            let (large, small) = value.split_once('\n').unwrap_or((value, ""));
            let (caption, small) = (element("dt", caption), element("small", small));
            format!("<div>{caption}<dd>{}{small}</dd></div>", html(large))
        };
        self.body += &format!("<dl>{}</dl>\n", figures.iter().map(figure).collect::<String>());
    }

    /// Each row has a name, and a cell for each further column of `header`. A name that starts with
    /// two spaces is indented, and one without cells spans the table.
    pub fn table(&mut self, header: &[&str], rows: &[(String, Vec<Cell>)]) {
        self.table_of("numbers", header, rows);
    }

    /// Likewise, with words rather than numbers in its cells. The header may be empty.
    pub fn listing(&mut self, header: &[&str], rows: &[(String, Vec<Cell>)]) {
        self.table_of("words", header, rows);
    }

    fn table_of(&mut self, class: &str, header: &[&str], rows: &[(String, Vec<Cell>)]) {
        self.body += &format!("<div class=\"wide\"><table class=\"{class}\">");
        if !header.is_empty() {
            let names: String = header.iter().map(|name| element("th", name)).collect();
            self.body += &format!("<thead><tr>{names}</tr></thead>");
        }
        for (name, cells) in rows {
            let attribute = match cells[..] {
                [] => format!(" colspan=\"{}\"", header.len().max(1)),
                _ if name.starts_with("  ") => " class=\"part\"".into(),
                _ => String::new(),
            };
            self.body += &format!("\n<tr><th{attribute}>{}</th>", html(name.trim_start()));
            self.body.extend(cells.iter().map(|Cell { text, shade }| match shade {
                0.0 => element("td", text),
                _ => format!("<td style=\"--shade:{shade:.2}\">{}</td>", html(text)),
            }));
            self.body += "</tr>";
        }
        self.body += "</table></div>\n";
    }

    /// Draws those that have any marks side by side, over the legend that they share.
    pub fn squares(&mut self, plots: &[SquarePlot]) {
        let is_marked = |plot: &&SquarePlot| plot.lines.iter().any(|(_, marks)| !marks.is_empty());
        let drawn: String = plots.iter().filter(is_marked).map(SquarePlot::to_svg).collect();
        if let Some(first) = plots.iter().find(is_marked) {
            let lines = first.lines.iter().enumerate().filter(|(_, (_, marks))| !marks.is_empty());
            let legend = plot::legend(lines.map(|(place, (name, _))| (place, *name)));
            self.svg(format!("<div class=\"squares\">{drawn}</div>{legend}"));
        }
    }

    /// Draws it across the page.
    pub fn plot(&mut self, plot: &LinePlot) {
        self.svg(plot.to_svg(plot::Scale::Linear, false));
    }

    /// The same with a dot at each point, where nothing is known between them.
    pub fn dotted_plot(&mut self, plot: &LinePlot) {
        self.svg(plot.to_svg(plot::Scale::Linear, true));
    }

    /// The same for positive values, with a tick at each power of ten.
    pub fn logarithmic_plot(&mut self, plot: &LinePlot) {
        self.svg(plot.to_svg(plot::Scale::Logarithmic, true));
    }

    /// Draws them across the page.
    pub fn bars(&mut self, plot: &BarPlot) {
        self.svg(plot.to_svg());
    }

    /// Draws it across the page.
    pub fn forest(&mut self, plot: &ForestPlot) {
        self.svg(plot.to_svg());
    }

    fn svg(&mut self, svg: String) {
        self.body += &format!("<figure>{svg}</figure>\n");
    }

    /// The whole file.
    pub fn finish(self) -> String {
        let Self { title, body } = self;
        format!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <meta http-equiv=\"Content-Security-Policy\" \
             content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style></head>\n\
             <body><h1>{title}</h1>\n{body}</body></html>\n"
        )
    }
}

/// A cell of a table.
pub struct Cell {
    /// It is escaped when it is written.
    pub text: String,
    /// The strength of its background, from 0 to 1.
    pub shade: f64,
}

impl<T: Display> From<T> for Cell {
    fn from(value: T) -> Self {
        Self { text: value.to_string(), shade: 0.0 }
    }
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", html(text))
}

//! A confusion matrix in words and on a page.
//!
//! The class that is found least comes first: a rare one can be missed wholly at a high accuracy.

use tacita_data::escape::quoted;

use super::{Confusion, Recall};
use crate::page::{Cell, Page};

/// A larger confusion matrix could not be read, so only each class's totals are shown.
const MOST_CLASSES: usize = 40;

impl Confusion {
    pub(crate) fn lines(&self, classes: &[String], place: &str) -> Vec<String> {
        let about = if self.noise > 0.0 { "about " } else { "" };
        let worst = self.worst_recall().map(|Recall { class, found, rows }| {
            let class = quoted(&classes[class]);
            format!(
                "finds {about}{found} of {rows} test rows of class {class}, the least of any class"
            )
        });
        let accuracy = self.accuracy().map(|accuracy| {
            let mut line =
                format!("accuracy {:.2}% on {} test rows{place}", 100.0 * accuracy, self.rows());
            if self.noise > 0.0 {
                line += &format!(", give or take {:.1} points of noise", 100.0 * self.margin());
            }
            if let Some(blind) = self.blind_accuracy().map(percent) {
                line += &format!("; always naming the commonest class gives {about}{blind}");
            }
            line
        });
        let unanswered = Some(self.unanswered()).filter(|&rows| rows > 0).map(|rows| {
            format!(
                "no answer for {about}{rows} of {} test rows{place}: each has a gap, or a value outside the model's range",
                rows + self.rows()
            )
        });
        [worst, accuracy, unanswered].into_iter().flatten().collect()
    }

    /// The class that is found least, for the top of a page: a caption and a figure.
    pub(crate) fn weakest(&self, classes: &[String]) -> Option<(String, String)> {
        let Recall { class, found, rows } = self.worst_recall()?;
        let caption = format!("Found of {}", quoted(&classes[class]));
        Some((caption, format!("{found} of {rows}\nthe least of any class")))
    }

    pub(crate) fn write(&self, classes: &[String], page: &mut Page) {
        matrix(page, self, classes);
        let mut text = format!("Over the {} rows that got an answer.", self.rows());
        if let unanswered @ 1.. = self.unanswered() {
            text +=
                &format!(" Another {unanswered} had a gap, or a value outside the model's range.");
        }
        if let Some(blind) = self.blind_accuracy().map(percent) {
            text += &format!(" Always naming the commonest class gives an accuracy of {blind}.");
        }
        if self.noise > 0.0 {
            text += &format!(" Each count carries noise of about {:.0}, up or down.", self.noise);
        }
        page.note(&text);
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn matrix(page: &mut Page, confusion: &Confusion, classes: &[String]) {
    let shown = if classes.len() <= MOST_CLASSES { classes.len() } else { 0 };
    let mut header = vec!["true ↓  predicted →"];
    header.extend(classes[..shown].iter().map(String::as_str));
    header.extend(["rows", "right"]);
    let recalls = confusion.recalls();
    let row = |(class, (name, counts)): (usize, (&String, &Vec<i64>))| {
        let rows: i64 = counts.iter().sum();
        let cell = |&count: &i64| Cell {
            shade: (count as f64 / rows.max(1) as f64).clamp(0.0, 1.0),
            ..count.into()
        };
        let recall = recalls.iter().find(|recall| recall.class == class);
        let totals = [rows.into(), recall.map_or("-".into(), |it| percent(it.share())).into()];
        (name.clone(), counts[..shown].iter().map(cell).chain(totals).collect())
    };
    let rows: Vec<_> = classes.iter().zip(&confusion.counts).enumerate().map(row).collect();
    page.table(&header, &rows);
}

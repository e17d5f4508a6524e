//! From the texts in one column to a row's values.

use super::header::check_decoded;
use super::number::Numbers;
use crate::Column;
use crate::escape::{listed, quoted};
use crate::files::error::{Checked, refuse};
use crate::names::{Found, Index};

const LISTED_BYTES: usize = 200;

pub(super) struct Cells {
    column: Column,
    categories: Index,
    /// Made once, and short: a server can choose them, and time the message for each stray cell.
    some_categories: String,
}

impl Cells {
    pub fn new(column: Column) -> Self {
        let mut some_categories = listed(&column.categories);
        if some_categories.len() > LISTED_BYTES {
            some_categories.truncate(some_categories.floor_char_boundary(LISTED_BYTES));
            some_categories.push('…');
        }
        Self { categories: Index::new(&column.categories), some_categories, column }
    }

    pub fn are_numbers(&self) -> bool {
        self.column.categories.is_empty()
    }

    pub fn width(&self) -> usize {
        self.column.width()
    }

    pub fn push(&self, cell: &str, numbers: &mut Numbers, values: &mut Vec<f32>) -> Checked<()> {
        let Column { categories, missing_codes, takes_others, .. } = &self.column;
        let mut number = || {
            let value = numbers.parse(cell);
            value.map(|value| if missing_codes.contains(&value) { f32::NAN } else { value })
        };
        if categories.is_empty() {
            values.push(number()?);
            return Ok(());
        }
        match self.categories.find(check_decoded(cell)?) {
            Found::At(hot) => values.extend((0..categories.len()).map(|at| f32::from(at == hot))),
            Found::Several => refuse!("{} fits several categories", quoted(cell)),
            Found::Nowhere if number().is_ok_and(f32::is_nan) => {
                values.extend(categories.iter().map(|_| f32::NAN));
            }
            Found::Nowhere if *takes_others => values.extend(categories.iter().map(|_| 0.0)),
            Found::Nowhere => {
                refuse!("{} is not among the categories {}", quoted(cell), self.some_categories)
            }
        }
        Ok(())
    }
}

impl Column {
    /// The values of texts in memory, read as a file's cells are. Those of a text that cannot be read
    /// are infinite, and its place is listed with the cause.
    pub fn read(&self, texts: &[String]) -> (Vec<f32>, Vec<(usize, String)>) {
        let (cells, mut numbers) = (Cells::new(self.clone()), Numbers::new(b','));
        let (mut values, mut unreadable) = (Vec::new(), Vec::new());
        numbers.learn(texts.iter().map(String::as_str));
        for (place, text) in texts.iter().enumerate() {
            if let Err(problem) = cells.push(text, &mut numbers, &mut values) {
                values.resize((place + 1) * self.width(), f32::INFINITY);
                unreadable.push((place, problem.0));
            }
        }
        (values, unreadable)
    }
}

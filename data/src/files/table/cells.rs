//! From the texts in one column to a row's values.

use std::collections::HashMap;

use super::header::check_decoded;
use super::number::Numbers;
use crate::Column;
use crate::escape::{listed, quoted};
use crate::files::error::{Checked, refuse};
use crate::names::{Found, Index};

const LISTED_BYTES: usize = 200;

enum Categories {
    Names(Index),
    Verbatim(HashMap<String, usize>),
}

impl Categories {
    fn of(column: &Column) -> Self {
        match column.is_verbatim {
            true => Self::Verbatim(column.categories.iter().cloned().zip(0..).collect()),
            false => Self::Names(Index::new(&column.categories)),
        }
    }

    fn find(&self, cell: &str) -> Found {
        match self {
            Self::Names(index) => index.find(cell),
            Self::Verbatim(places) => places.get(cell).copied().map_or(Found::Nowhere, Found::At),
        }
    }
}

pub(super) struct Cells {
    column: Column,
    categories: Categories,
    /// Whether a text such as `NA` is a gap, unless it is a category.
    spells_gaps: bool,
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
        Self { categories: Categories::of(&column), spells_gaps: true, some_categories, column }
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
            Found::Nowhere if self.spells_gaps && number().is_ok_and(f32::is_nan) => {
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
    /// are infinite, and its place is listed with the cause. Only a file needs texts for its gaps, so
    /// here none is a gap in a verbatim column.
    pub fn read(&self, texts: &[String]) -> (Vec<f32>, Vec<(usize, String)>) {
        let cells = Cells { spells_gaps: !self.is_verbatim, ..Cells::new(self.clone()) };
        let mut numbers = Numbers::new(b',');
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

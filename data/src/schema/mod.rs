//! What one row looks like.

mod inputs;

use std::collections::HashSet;

pub use inputs::Input;
use serde::{Deserialize, Serialize};

use crate::escape::quoted;
use crate::{Preprocessing, limits, names};

/// The values that make up one row, and how to find them in a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Schema {
    /// Named columns, matched by name in any order.
    Table(Vec<Column>),
    /// Unnamed values of this shape; an image is channels, height, width. A photo is fitted to it as
    /// in training: padded with its border's colour, and averaged.
    Array(Vec<usize>),
    /// The same for a network that was trained elsewhere. Without `preprocessing` it takes only
    /// arrays, and no photos.
    Image { shape: Vec<usize>, preprocessing: Option<Preprocessing> },
    /// Several inputs, one after another.
    Inputs(Vec<Input>),
}

/// One column of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its heading.
    pub name: String,
    /// The texts that the column may hold, each becoming a 0/1 value. Empty for a number.
    pub categories: Vec<String>,
    /// Numbers that mean "not measured".
    pub missing_codes: Vec<f32>,
    /// Whether it may also hold other texts than its categories. Those set none of its values.
    pub takes_others: bool,
    /// Whether a text is one of its categories only if it is spelled exactly so, as in the library
    /// that a pipeline comes from. Otherwise it is matched as [names](names::Index) are.
    pub is_verbatim: bool,
}

impl Column {
    /// A numeric column with no codes for missing values.
    pub fn number(name: impl Into<String>) -> Self {
        let (categories, missing_codes, takes_others, is_verbatim) = Default::default();
        Self { name: name.into(), categories, missing_codes, takes_others, is_verbatim }
    }

    /// How many values the column adds to a row.
    pub fn width(&self) -> usize {
        self.categories.len().max(1)
    }

    fn repeated_category(&self) -> Option<&str> {
        let mut categories = self.categories.iter().map(String::as_str);
        if !self.is_verbatim {
            return names::repeated(categories);
        }
        let mut seen = HashSet::new();
        categories.find(|&category| !seen.insert(category))
    }
}

impl Schema {
    /// How many values a row holds.
    pub fn width(&self) -> usize {
        match self {
            Self::Table(columns) => columns.iter().map(Column::width).sum(),
            Self::Inputs(inputs) => inputs.iter().map(Input::width).fold(0, usize::saturating_add),
            Self::Array(shape) | Self::Image { shape, .. } => {
                shape.iter().fold(1, |all, &axis| all.saturating_mul(axis))
            }
        }
    }

    /// What a message calls the value at `place` in a row: `column "age"`, or `value 17`.
    pub fn value_name(&self, place: usize) -> String {
        let mut end = 0;
        let holds_place = |column: &&Column| {
            end += column.width();
            place < end
        };
        match self.columns().iter().find(holds_place) {
            Some(column) => format!("column {}", quoted(&column.name)),
            None => Input::value_name(self.inputs(), place)
                .unwrap_or_else(|| format!("value {}", place + 1)),
        }
    }

    /// None for an array, and for several inputs.
    pub fn columns(&self) -> &[Column] {
        match self {
            Self::Table(columns) => columns,
            Self::Array(_) | Self::Image { .. } | Self::Inputs(_) => &[],
        }
    }

    /// None for a table, and for several inputs.
    pub fn shape(&self) -> Option<&[usize]> {
        match self {
            Self::Table(_) | Self::Inputs(_) => None,
            Self::Array(shape) | Self::Image { shape, .. } => Some(shape),
        }
    }

    /// How a photo becomes a row, if the schema says.
    pub fn preprocessing(&self) -> Option<&Preprocessing> {
        if let Self::Image { preprocessing, .. } = self { preprocessing.as_ref() } else { None }
    }

    /// Says why no file could be read by this schema, if that is so.
    pub fn validate(&self) -> Result<(), String> {
        if !(1..=limits::ROW_VALUES).contains(&self.width()) {
            let most = limits::ROW_VALUES;
            return Err(format!("a row must hold 1 to {most} values, not {}", self.width()));
        }
        Input::validate(self.inputs())?;
        if let Self::Image { shape, preprocessing: Some(preprocessing) } = self {
            preprocessing.validate(shape)?;
        }
        if let Some(name) = names::repeated(self.columns().iter().map(|column| &*column.name)) {
            return Err(format!("the column {} is listed twice", quoted(name)));
        }
        for column in self.columns() {
            if column.name.trim().is_empty() {
                return Err("a column has no name".into());
            }
            if let Some(category) = column.repeated_category() {
                let (name, category) = (quoted(&column.name), quoted(category));
                return Err(format!("the column {name} lists the category {category} twice"));
            }
        }
        Ok(())
    }
}

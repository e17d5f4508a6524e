//! A model as a list of arrays.

use std::fmt;
use std::sync::Arc;

pub use tacita_data::Values;

use crate::{Bulk, Error, Result};

/// The type of an array's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// Averaged to 21 bits.
    F32,
    /// Averaged to 40 bits.
    F64,
    /// Averaged to the nearest whole number.
    I64,
}

/// All that parties must agree on about an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    /// The type of its values.
    pub element: Element,
    /// Empty for a lone number.
    pub shape: Vec<usize>,
}

/// Values that fill a shape.
#[derive(Clone)]
pub struct Array {
    form: Form,
    pub(crate) values: Values,
}

/// Arrays of a job's forms, as they are sent. Cheap to clone.
#[derive(Clone, Default)]
pub struct Parameters {
    forms: Arc<[Form]>,
    pub(crate) bulk: Bulk,
}

impl Form {
    /// How many it holds.
    pub fn values(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.values() * if self.element == Element::F32 { 4 } else { 8 }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let element = match self.element {
            Element::F32 => "float32",
            Element::F64 => "float64",
            Element::I64 => "integers",
        };
        write!(formatter, "{element} of shape {:?}", self.shape)
    }
}

impl Array {
    /// # Panics
    /// If the values do not fill the shape.
    pub fn new(shape: Vec<usize>, values: Values) -> Self {
        let (element, count) = match &values {
            Values::F32(values) => (Element::F32, values.len()),
            Values::F64(values) => (Element::F64, values.len()),
            Values::I64(values) => (Element::I64, values.len()),
        };
        let form = Form { element, shape };
        assert_eq!(form.values(), count, "values that do not fill their shape");
        Self { form, values }
    }

    /// Its type and shape.
    pub fn form(&self) -> &Form {
        &self.form
    }
}

impl Parameters {
    /// Copies the values.
    pub fn new(arrays: &[Array]) -> Self {
        let mut bytes = Vec::with_capacity(arrays.iter().map(|array| array.form.bytes()).sum());
        for array in arrays {
            match &array.values {
                Values::F32(values) => bytes.extend(values.iter().flat_map(|x| x.to_le_bytes())),
                Values::F64(values) => bytes.extend(values.iter().flat_map(|x| x.to_le_bytes())),
                Values::I64(values) => bytes.extend(values.iter().flat_map(|x| x.to_le_bytes())),
            }
        }
        let forms = arrays.iter().map(|array| array.form.clone()).collect();
        Self { forms, bulk: Bulk::new(bytes) }
    }

    /// One for each array, in order.
    pub fn forms(&self) -> &[Form] {
        &self.forms
    }

    /// Each array's form and little-endian values.
    pub fn iter(&self) -> impl Iterator<Item = (&Form, &[u8])> {
        let mut rest = self.bulk.bytes();
        self.forms.iter().map(move |form| {
            let own;
            (own, rest) = rest.split_at(form.bytes());
            (form, own)
        })
    }

    /// Refuses arrays of other forms than these.
    pub(crate) fn check(&self, arrays: &[Array]) -> Result<()> {
        let (found, expected) = (arrays.len(), self.forms.len());
        let why = || format!("fit gave {found} arrays, but the job has {expected}");
        ensure!(found == expected, Error::Data(why()));
        let mut pairs = arrays.iter().map(Array::form).zip(self.forms()).enumerate();
        match pairs.find(|(_, (found, expected))| found != expected) {
            Some((place, (found, expected))) => Err(Error::Data(format!(
                "fit gave {found} as array {place}, but the job has {expected}"
            ))),
            None => Ok(()),
        }
    }

    /// Arrays of the same forms; `None` unless `bulk` is as long as these.
    pub(crate) fn with_values(&self, bulk: Bulk) -> Option<Self> {
        let fits = bulk.bytes().len() == self.bulk.bytes().len();
        fits.then(|| Self { forms: self.forms.clone(), bulk })
    }
}

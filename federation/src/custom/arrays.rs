//! A model as a list of arrays.

use std::fmt;
use std::sync::Arc;

use crate::{Bulk, Error, Job, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F64,
    I64,
}

/// All that parties must agree on about an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub element: Element,
    pub shape: Vec<usize>,
}

#[derive(Clone)]
pub enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I64(Vec<i64>),
}

#[derive(Clone)]
pub struct Array {
    form: Form,
    pub(super) values: Values,
}

/// Arrays of a job's forms, as they are sent. Cheap to clone.
#[derive(Clone)]
pub struct Parameters {
    forms: Arc<[Form]>,
    pub(super) bulk: Bulk,
}

impl Form {
    pub fn values(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn bytes(&self) -> usize {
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

    pub fn form(&self) -> &Form {
        &self.form
    }
}

impl Parameters {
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

    /// `None` unless `bulk` is as long as the job's arrays.
    pub(crate) fn of(job: &Job, bulk: Bulk) -> Option<Self> {
        let fits = bulk.bytes().len() == job.arrays().iter().map(Form::bytes).sum::<usize>();
        fits.then(|| Self { forms: job.arrays().clone(), bulk })
    }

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
    pub(super) fn check(&self, arrays: &[Array]) -> Result<()> {
        let (found, expected) = (arrays.len(), self.forms.len());
        if found != expected {
            return Err(Error::Data(format!(
                "fit gave {found} arrays, but the job has {expected}"
            )));
        }
        let mut pairs = arrays.iter().map(Array::form).zip(self.forms()).enumerate();
        match pairs.find(|(_, (found, expected))| found != expected) {
            Some((place, (found, expected))) => Err(Error::Data(format!(
                "fit gave {found} as array {place}, but the job has {expected}"
            ))),
            None => Ok(()),
        }
    }

    /// Arrays of the same forms.
    pub(super) fn with_values(&self, bytes: Vec<u8>) -> Self {
        Self { forms: self.forms.clone(), bulk: Bulk::new(bytes) }
    }
}

//! The operators of `ai.onnx.ml` that prepare a column.

use super::Reader;
use crate::onnx::Outcome;
use crate::onnx::call::Call;
use crate::onnx::proto::attribute_type;
use crate::onnx::tensor::{Kind, Tensor};
use crate::pipeline::{Id, Table};

/// A list with one number for all columns, or one for each.
fn for_columns(list: Option<Vec<f64>>, default: f64, x: &Tensor) -> Outcome<Vec<f64>> {
    let (list, columns) = (list.unwrap_or(vec![default]), x.shape.last().copied().unwrap_or(1));
    ensure!(
        [1, columns].contains(&list.len()),
        "it has {} numbers for {columns} columns",
        list.len()
    );
    Ok(list.into_iter().cycle().take(columns).collect())
}

/// The attribute `NAME_floats` or `NAME_int64s`, or else `NAME` itself.
fn numbers(call: &Call, name: &str) -> Outcome<Option<Vec<f64>>> {
    let floats = call.floats(&format!("{name}_floats"))?.or(call.floats(name)?);
    let floats = floats.map(|list| list.iter().copied().map(f64::from).collect());
    Ok(floats.or(call
        .ints(&format!("{name}_int64s"))?
        .map(|list| list.iter().map(|&it| it as f64).collect())))
}

fn text(bytes: &[u8]) -> Outcome<&str> {
    Ok(str::from_utf8(bytes).map_err(|_| "a text is not UTF-8")?)
}

impl Reader {
    /// The attribute `NAME_strings`, or the numbers of that name. Texts become categories of the
    /// column that they are `beside`, and one that spells a gap is what a gap becomes there.
    fn list(&mut self, call: &Call, name: &str, beside: Option<Id>) -> Outcome<(Vec<f64>, bool)> {
        let Some(texts) = call.attribute(&format!("{name}_strings"), attribute_type::STRINGS)?
        else {
            let numbers = numbers(call, name)?.ok_or_else(|| format!("it has no {name}"))?;
            self.graph.spend(numbers.len())?;
            return Ok((numbers, false));
        };
        self.graph.spend(texts.strings.len())?;
        let mut numbers = Vec::new();
        for bytes in &texts.strings {
            let text = text(bytes)?;
            let number = self.graph.text(text, beside);
            if let (Some(id), "" | "nan" | "None" | "<NA>") = (beside, text) {
                self.graph.spell_gaps(id, number, text != "None");
            }
            numbers.push(number);
        }
        Ok((numbers, true))
    }

    fn keys(&mut self, call: &Call, name: &str, id: Id) -> Outcome<Vec<f64>> {
        let (keys, are_texts) = self.list(call, name, Some(id))?;
        ensure!(
            are_texts == (call.input(0)?.kind == Kind::Text),
            "its {name} are not of its input's type"
        );
        Ok(keys)
    }

    pub(super) fn scaler(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let x = call.input(0)?;
        let offsets = for_columns(numbers(call, "offset")?, 0.0, x)?;
        let scales = for_columns(numbers(call, "scale")?, 1.0, x)?;
        let scaled = self.map(x, Kind::Float, |reader, id, column| {
            let centred = reader.graph.with("Sub", id, offsets[column])?;
            let centred = reader.rounded(centred, Kind::Float)?;
            let scaled = reader.graph.with("Mul", centred, scales[column])?;
            reader.graph.single(scaled)
        });
        self.is_double = false;
        Ok(vec![scaled?])
    }

    pub(super) fn binarizer(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (x, threshold) = (call.input(0)?, call.float("threshold", 0.0)?);
        Ok(vec![self.map(x, x.kind, |reader, id, _| reader.graph.with("Greater", id, threshold))?])
    }

    pub(super) fn imputer(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let x = call.input(0)?;
        let fills = numbers(call, "imputed_value")?.ok_or("it has no imputed values")?;
        let fills = for_columns(Some(fills), 0.0, x)?;
        let mark = match x.kind {
            Kind::Float => call.float("replaced_value_float", 0.0)?,
            _ => call.int("replaced_value_int64")?.unwrap_or(0) as f64,
        };
        Ok(vec![
            self.map(x, x.kind, |reader, id, column| reader.graph.impute(id, mark, fills[column]))?,
        ])
    }

    pub(super) fn one_hot(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (x, takes_others) = (call.input(0)?, call.int("zeros")? != Some(0));
        let (mut results, mut count) = (Vec::new(), 0);
        for id in self.ids(x)? {
            let categories = self.keys(call, "cats", id)?;
            let id = if x.kind == Kind::Float { self.graph.whole(id)? } else { id };
            let among = |set: &[f64]| Table {
                entries: set.iter().map(|&it| (it, 1.0)).collect(),
                other: 0.0,
                gap: 0.0,
            };
            if !takes_others {
                let is_known = self.graph.table(id, among(&categories))?;
                self.graph.demand(is_known);
            }
            for category in categories.chunks(1) {
                results.push(self.graph.table(id, among(category))?);
            }
            count = categories.len();
        }
        self.is_double = false;
        Ok(vec![self.tensor(Kind::Float, [&x.shape[..], &[count]].concat(), results)?])
    }

    pub(super) fn label_encoder(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (values, are_texts) = self.list(call, "values", None)?;
        let (kind, other) = if are_texts {
            let stated = call.attribute("default_string", attribute_type::STRING)?;
            (Kind::Text, self.graph.text(text(stated.map_or(b"_Unused", |it| &it.string))?, None))
        } else if call.ints("values_int64s")?.is_some() {
            (Kind::Integer, call.int("default_int64")?.unwrap_or(-1) as f64)
        } else {
            (Kind::Float, call.float("default_float", 0.0)?)
        };
        self.is_double = false;
        let encode = |reader: &mut Self, id, _| {
            let keys = reader.keys(call, "keys", id)?;
            ensure!(
                keys.len() == values.len(),
                "it has {} keys for {} values",
                keys.len(),
                values.len()
            );
            let (gaps, entries): (Vec<_>, _) =
                keys.into_iter().zip(values.clone()).partition(|it| it.0.is_nan());
            reader
                .graph
                .table(id, Table { entries, other, gap: gaps.first().map_or(other, |it| it.1) })
        };
        Ok(vec![self.map(call.input(0)?, kind, encode)?])
    }
}

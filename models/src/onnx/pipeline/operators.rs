//! ONNX's standard operators, as a pipeline uses them.

use super::Reader;
use crate::float::formula::{Binary, Unary};
use crate::onnx::call::Call;
use crate::onnx::proto::{self, data_type};
use crate::onnx::tensor::{Cell, Kind, Tensor, common_shape};
use crate::onnx::{Outcome, operators as shared, quoted};
use crate::pipeline::{Id, Table};

/// These only move cells, or make constants.
const REARRANGING: &str = "Constant ConstantOfShape Shape Identity Reshape Flatten Squeeze \
    Unsqueeze Transpose Expand Concat Split Slice Gather ArrayFeatureExtractor";

type Operator = fn(&mut Reader, &Call) -> Outcome<Vec<Tensor>>;

/// An operator, and its attributes unless the network importer or its own reader knows them.
#[rustfmt::skip]
fn find(name: &str) -> Option<(Operator, Option<&'static str>)> {
    Some(match name {
        "Gather" | "ArrayFeatureExtractor" => (Reader::gather, None),
        "Cast" => (Reader::cast, None),
        "Clip" => (Reader::clip, None),
        "MatMul" => (Reader::matmul, None),
        "ArgMax" | "ArgMin" => (Reader::pick, Some("axis keepdims")),
        "Softmax" => (Reader::softmax, None),
        "ReduceSum" | "ReduceMean" | "ReduceProd" | "ReduceMax" => (Reader::reduce, None),
        "Scaler" => (Reader::scaler, None),
        "Binarizer" => (Reader::binarizer, None),
        "Imputer" => (Reader::imputer, Some("imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64")),
        "OneHotEncoder" => (Reader::one_hot, Some("cats_int64s cats_strings zeros")),
        "LabelEncoder" => (Reader::label_encoder, Some("keys_floats keys_int64s keys_strings values_floats values_int64s values_strings default_float default_int64 default_string")),
        "LinearRegressor" | "LinearClassifier" => (Reader::linear, None),
        "TreeEnsemble" | "TreeEnsembleClassifier" | "TreeEnsembleRegressor" => (Reader::trees, None),
        "Normalizer" => (Reader::normalizer, None),
        "ZipMap" => (|_, call| Ok(vec![call.input(0)?.clone()]), None),
        _ if REARRANGING.split_whitespace().any(|it| it == name) => (Reader::rearrange, None),
        "Sum" | "Neg" | "Relu" | "IsNaN" | "Where" => (Reader::elementwise, None),
        _ if Unary::named(name).is_some() || Binary::named(name).is_some() => (Reader::elementwise, None),
        _ => return None,
    })
}

pub(super) fn is_known(node: &proto::Node) -> bool {
    find(&node.operator).is_some()
}

impl Reader {
    pub(super) fn node(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let node = call.node;
        let is_ours = shared::is_standard(&node.domain) || node.domain == "ai.onnx.ml";
        let found = find(&node.operator).filter(|_| is_ours);
        let (run, attributes) = found.ok_or("this operator is not supported in a pipeline")?;
        if let Some(known) = attributes {
            let other =
                node.attributes.iter().find(|it| !known.split(' ').any(|name| name == it.name));
            other.map_or(Ok(()), |it| {
                Err(format!("attribute {} is not supported", quoted(&it.name)))
            })?;
        } else if !node.operator.starts_with("TreeEnsemble") {
            shared::find(node, call.opset)?;
        }
        run(self, call)
    }

    fn rearrange(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        shared::find(call.node, call.opset)?.run(&mut self.builder, call)
    }

    /// An index that depends on the row picks from a constant list.
    fn gather(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (list, indices) = (call.input(0)?, call.input(1)?);
        if indices.is_constant() {
            return self.rearrange(call);
        }
        ensure!(list.rank() == 1, "indices that depend on the row can only pick from a list");
        let entries =
            self.ids(list)?.into_iter().map(|id| self.graph.known(id)).collect::<Option<Vec<_>>>();
        let entries =
            (0..).map(f64::from).zip(entries.ok_or("its list depends on the row")?).collect();
        let table = Table { entries, other: f64::NAN, gap: f64::NAN };
        let picked = self.map(indices, list.kind, |reader, index, _| {
            let picked = reader.graph.table(index, table.clone())?;
            if let Some((scores, None)) = reader.picks.get(&index).cloned() {
                reader.picks.insert(picked, (scores, Some(list.clone())));
            }
            Ok(picked)
        })?;
        let is_gather = call.node.operator == "Gather";
        Ok(vec![if is_gather { picked } else { picked.reshape(vec![1, picked.cells.len()])? }])
    }

    fn cast(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (x, to) =
            (call.input(0)?, call.int("to")?.and_then(|to| to.try_into().ok()).unwrap_or(0));
        let kind = Kind::of(to)?;
        self.is_double = to == data_type::DOUBLE;
        if x.kind == Kind::Text && kind == Kind::Text {
            return Ok(vec![x.clone()]);
        }
        let cast = |reader: &mut Self, id: Id, _| match (x.kind, kind) {
            (_, Kind::Boolean) if x.kind != Kind::Text && x.kind != kind => {
                let is_zero = reader.graph.apply("Not", &[id])?;
                reader.graph.apply("Not", &[is_zero])
            }
            // A class keeps its name.
            _ if reader.picks.contains_key(&id) => Ok(id),
            (Kind::Text, _) | (_, Kind::Text | Kind::Code(..)) => {
                Err(format!("a cast from {:?} to {kind:?} is not supported", x.kind))
            }
            (Kind::Float, Kind::Integer) => reader.graph.whole(id),
            _ => reader.rounded(id, kind),
        };
        Ok(vec![self.map(x, kind, cast)?])
    }

    /// A result of this `kind`, in the node's precision.
    pub(super) fn rounded(&mut self, id: Id, kind: Kind) -> Outcome<Id> {
        if kind == Kind::Float && !self.is_double { self.graph.single(id) } else { Ok(id) }
    }

    fn elementwise(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (name, operands) = (call.node.operator.as_str(), call.all_inputs()?);
        let kind = match name {
            "IsNaN" => Kind::Boolean,
            _ if Binary::named(name).is_some_and(Binary::is_predicate) => Kind::Boolean,
            _ => operands[operands.len() - 1].kind,
        };
        let is_text = |it: &&Tensor| it.kind == Kind::Text;
        ensure!(name == "Where" || !operands.iter().any(is_text), "it computes with texts");
        ensure!(name != "Div" || kind == Kind::Float, "it divides integers");
        let shape =
            operands.iter().try_fold(Vec::new(), |all, it| common_shape(&all, &it.shape))?;
        if let ("Div", [shares, total]) = (name, &operands[..])
            && let Some(chances) = self.shares_of_total(shares, total)?
        {
            return Ok(vec![self.tensor(kind, shape, chances)?]);
        }
        let mut columns = Vec::new();
        for operand in operands {
            let operand = operand.broadcast(&self.builder.budget, &shape)?;
            columns.push(self.ids(&operand)?);
        }
        let mut results = Vec::new();
        for place in 0..columns[0].len() {
            let result = self.at(name, &Vec::from_iter(columns.iter().map(|ids| ids[place])))?;
            results.push(self.rounded(result, kind)?);
        }
        Ok(vec![self.tensor(kind, shape, results)?])
    }

    fn at(&mut self, name: &str, of: &[Id]) -> Outcome<Id> {
        let result = match (name, of) {
            ("Sum", _) => self.graph.sum(0.0, of.iter().map(|&id| (id, 1.0)).collect()),
            ("Neg", &[x]) => self.graph.with("Mul", x, -1.0),
            ("Relu", &[x]) => self.graph.with("Max", x, 0.0),
            ("IsNaN", &[x]) => self.graph.is_missing(x, f64::NAN),
            _ => self.graph.apply(name, of),
        }?;
        match (name, of) {
            ("Not", _) => _ = self.flags.insert(result),
            ("Add", &[x, flag]) if self.flags.contains(&flag) => {
                _ = self.unflagged.insert(result, x)
            }
            _ => {}
        }
        Ok(result)
    }

    /// The quotients, if `total` is the sum of `shares`. A calibration adds a flag to each share in
    /// case all are 0, which normalising sees to by itself.
    fn shares_of_total(&mut self, shares: &Tensor, total: &Tensor) -> Outcome<Option<Vec<Id>>> {
        let [Cell::Live { signal, .. }] = total.cells[..] else { return Ok(None) };
        let shares = self.ids(shares)?;
        let terms = shares.iter().map(|&id| (id, 1.0)).chain([(signal as usize, -1.0)]);
        if shares.len() < 2 || !self.graph.is_always(terms, 0.0) {
            return Ok(None);
        }
        // Margins over their sum mean nothing.
        if shares.iter().all(|id| self.margins.contains(id)) {
            return Ok(Some(shares));
        }
        let plain =
            shares.iter().map(|id| self.unflagged.get(id).copied()).collect::<Option<Vec<_>>>();
        self.graph.normalise(&plain.unwrap_or(shares)).map(Some)
    }

    fn clip(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let bounds = [
            ("Max", call.float_or_input_at("min", 1)?),
            ("Min", call.float_or_input_at("max", 2)?),
        ];
        let clip = |reader: &mut Self, id, _| {
            bounds.iter().try_fold(id, |id, (name, bound)| {
                bound.map_or(Ok(id), |it| reader.graph.with(name, id, it))
            })
        };
        Ok(vec![self.map(call.input(0)?, call.input(0)?.kind, clip)?])
    }

    /// Turns each run along `axis` into `length` numbers.
    fn along(
        &mut self,
        (x, kind): (&Tensor, Kind),
        (axis, length): (usize, usize),
        mut function: impl FnMut(&mut Self, &[Id]) -> Outcome<Vec<Id>>,
    ) -> Outcome<Tensor> {
        ensure!(!x.cells.is_empty(), "it works on an empty tensor");
        let last = x.rank() - 1;
        let runs = x.move_axis(&self.builder.budget, axis, last)?;
        let results = self
            .ids(&runs)?
            .chunks(x.shape[axis])
            .map(|run| function(self, run))
            .collect::<Outcome<Vec<_>>>()?;
        let shape = [&runs.shape[..last], &[length]].concat();
        self.tensor(kind, shape, results.concat())?.move_axis(&self.builder.budget, last, axis)
    }

    fn reduced(
        &mut self,
        call: &Call,
        (axis, kind): (i64, Kind),
        mut function: impl FnMut(&mut Self, &[Id]) -> Outcome<Id>,
    ) -> Outcome<Vec<Tensor>> {
        let x = call.input(0)?;
        let axis = x.axis(axis)?;
        ensure!(axis > 0, "it works across the rows of a batch");
        let mut result =
            self.along((x, kind), (axis, 1), |reader, run| Ok(vec![function(reader, run)?]))?;
        if call.int("keepdims")? == Some(0) {
            result.shape.remove(axis);
        }
        Ok(vec![result])
    }

    fn reduce(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let Some(&[axis]) = call.ints_or_input("axes")?.as_deref() else {
            return Err("it must reduce one axis".into());
        };
        let (name, kind) = (call.node.operator.as_str(), call.input(0)?.kind);
        self.reduced(call, (axis, kind), |reader, run| {
            let mut fold = |name| {
                run[1..].iter().try_fold(run[0], |all, &id| reader.graph.apply(name, &[all, id]))
            };
            let weight = if name == "ReduceMean" { (run.len() as f64).recip() } else { 1.0 };
            let result = match name {
                "ReduceProd" => fold("Mul"),
                "ReduceMax" => fold("Max"),
                _ => reader.graph.sum(0.0, run.iter().map(|&id| (id, weight)).collect()),
            }?;
            reader.rounded(result, kind)
        })
    }

    fn pick(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let is_least = call.node.operator == "ArgMin";
        self.reduced(call, (call.int("axis")?.unwrap_or(0), Kind::Integer), |reader, run| {
            let score =
                |&id: &Id| if is_least { reader.graph.sum(0.0, vec![(id, -1.0)]) } else { Ok(id) };
            let scores = run.iter().map(score).collect::<Outcome<Vec<_>>>()?;
            let place =
                if is_least { reader.graph.nearest(run)? } else { reader.graph.largest(run)? };
            reader.picks.insert(place, (scores, None));
            Ok(place)
        })
    }

    fn softmax(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let x = call.input(0)?;
        ensure!(
            x.rank() == 2 && x.axis(call.int("axis")?.unwrap_or(1))? == 1,
            "it must take one row's scores"
        );
        Ok(vec![
            self.along((x, Kind::Float), (1, x.shape[1]), |reader, run| reader.graph.softmax(run))?,
        ])
    }

    fn matmul(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (x, matrix) = (call.input(0)?, call.input(1)?);
        ensure!(
            x.rank() == 2 && matrix.rank() == 2 && x.shape[1] == matrix.shape[0],
            "it must multiply a row by a matrix"
        );
        let (weights, outputs) = (matrix.numbers()?, matrix.shape[1]);
        let product = |reader: &mut Self, row: &[Id]| {
            let terms = |output| {
                row.iter()
                    .copied()
                    .zip(weights.iter().copied().skip(output).step_by(outputs))
                    .collect()
            };
            (0..outputs).map(|output| reader.graph.sum(0.0, terms(output))).collect()
        };
        Ok(vec![self.along((x, Kind::Float), (1, outputs), product)?])
    }
}

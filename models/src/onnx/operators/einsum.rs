//! Einstein's notation, for what is a product of two matrices once their axes are in order.

use super::linear::multiply;
use crate::onnx::Outcome;
use crate::onnx::builder::Builder;
use crate::onnx::call::Call;
use crate::onnx::proto::attribute_type;
use crate::onnx::tensor::Tensor;

const UNSUPPORTED: &str = "only a product such as bij,bjk->bik is supported, with two inputs, \
    no dots, and each letter in at least two places";

/// A tensor, with a letter for each axis.
struct Lettered<'a>(&'a Tensor, &'a [u8]);

impl Lettered<'_> {
    fn axis(&self, letter: u8) -> usize {
        self.1.iter().position(|&it| it == letter).expect("it has the letter")
    }

    fn lengths(&self, letters: &[u8]) -> Vec<usize> {
        letters.iter().map(|&letter| self.0.shape[self.axis(letter)]).collect()
    }

    fn ordered(&self, builder: &Builder, letters: &[u8]) -> Outcome<Tensor> {
        self.0.transpose(&builder.budget, &Vec::from_iter(letters.iter().map(|&it| self.axis(it))))
    }

    /// With the `batch` axes first, and then one for all `rows` and one for all `columns`.
    fn matrices(&self, builder: &Builder, [batch, rows, columns]: [&[u8]; 3]) -> Outcome<Tensor> {
        let joined = [rows, columns].map(|letters| self.lengths(letters).iter().product());
        let shape = [&self.lengths(batch)[..], &joined].concat();
        self.ordered(builder, &[batch, rows, columns].concat())?.reshape(shape)
    }
}

pub fn einsum(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let equation = call.attribute("equation", attribute_type::STRING)?.ok_or(UNSUPPORTED)?;
    let equation = String::from_utf8_lossy(&equation.string).replace(' ', "");
    let (inputs, result) = equation.split_once("->").ok_or(UNSUPPORTED)?;
    let (left, right) = inputs.split_once(',').ok_or(UNSUPPORTED)?;
    let terms @ [left, right, result] = [left, right, result].map(str::as_bytes);
    let [x, y] = [Lettered(call.input(0)?, left), Lettered(call.input(1)?, right)];
    let fits = [left.len(), right.len()] == [x.0.rank(), y.0.rank()];
    ensure!(fits && result.len() <= left.len() + right.len(), "{UNSUPPORTED}");
    let counts = |letter: u8| terms.map(|term| term.iter().filter(|&&it| it == letter).count());
    let is_paired = |&letter: &u8| {
        let paired = matches!(counts(letter), [1, 1, 0 | 1] | [1, 0, 1] | [0, 1, 1]);
        letter.is_ascii_alphabetic() && paired
    };
    ensure!(terms.concat().iter().all(is_paired), "{UNSUPPORTED}");
    ensure!(!x.0.cells.is_empty() && !y.0.cells.is_empty(), "it works on an empty tensor");

    let letters = |term: &[u8], wanted| -> Vec<u8> {
        term.iter().copied().filter(|&letter| counts(letter) == wanted).collect()
    };
    let [batch, rows, columns] = [[1, 1, 1], [1, 0, 1], [0, 1, 1]].map(|it| letters(result, it));
    let summed = letters(left, [1, 1, 0]);
    let shared = [&batch[..], &summed].concat();
    ensure!(x.lengths(&shared) == y.lengths(&shared), "a letter has two lengths");
    let left = x.matrices(builder, [&batch, &rows, &summed])?;
    let right = y.matrices(builder, [&batch, &summed, &columns])?;
    let shape = [x.lengths(&batch), x.lengths(&rows), y.lengths(&columns)].concat();
    let product = multiply(builder, &left, &right)?.reshape(shape)?;
    Lettered(&product, &[batch, rows, columns].concat()).ordered(builder, result)
}

//! Pooling and reductions.

use super::window::{Slide, slides};
use crate::float::formula::{Binary, Unary};
use crate::onnx::Outcome;
use crate::onnx::builder::{Builder, Pooling};
use crate::onnx::call::Call;
use crate::onnx::tensor::{Cell, Kind, Tensor, distinct_axes, sizes};

/// Joins the cells along the last `axes` axes by Add, Max or Mul.
pub fn join_last(builder: &mut Builder, x: &Tensor, axes: usize, join: Binary) -> Outcome<Tensor> {
    let (shape, window) = x.shape.split_at(x.rank() - axes);
    let size = window.iter().product();
    let cells = builder.own_row(&x.cells, (size, 1), |builder, windows| {
        ensure!(
            windows.chunks(size).all(|window| window.iter().any(|&cell| cell != Cell::Absent)),
            "a window holds only padding"
        );
        if size == 1 {
            return Ok(windows.to_vec());
        }
        if windows.iter().all(|cell| matches!(cell, Cell::Number(_) | Cell::Absent)) {
            let fold = |window: &[Cell]| {
                window.iter().filter_map(Cell::number).reduce(|all, x| join.at(all, x))
            };
            return Ok(windows.chunks(size).filter_map(fold).map(|all| x.kind.cell(all)).collect());
        }
        match join {
            Binary::Max => builder.pool(windows, size, Pooling::Max),
            Binary::Add if x.kind == Kind::Float => match builder.squared(windows) {
                Some(roots) => builder.dots([&roots, &roots], size),
                None => builder.pool(windows, size, Pooling::Sum),
            },
            _ => Err("it is supported on constants and shapes only".into()),
        }
    })?;
    Tensor::new(x.kind, shape.to_vec(), cells)
}

pub fn pool(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let mut x = call.input(0)?.clone();
    ensure!(x.rank() >= 3, "its input has shape {:?}, with no image axis", x.shape);
    let kernel = sizes(call.ints("kernel_shape")?.ok_or("it has no kernel_shape")?)?;
    let slides = slides(call, &x.shape[2..], &kernel)?;
    // Each image axis becomes two: the window, and the place within it.
    let mut shape = x.shape[..2].to_vec();
    for (at, Slide { axis, .. }) in slides.iter().enumerate() {
        let source = |i| axis.source(i / axis.kernel, i % axis.kernel);
        x = x.along(&builder.budget, (at + 2, axis.output * axis.kernel), Cell::Absent, source)?;
        shape.extend([axis.output, axis.kernel]);
    }
    // The results are made channels last, as the next convolution will want them.
    let (windows, places) = ((2..shape.len()).step_by(2), (3..shape.len()).step_by(2));
    let order: Vec<_> = [0].into_iter().chain(windows).chain([1]).chain(places).collect();
    let x = x.reshape(shape)?.transpose(&builder.budget, &order)?;
    let pooled = if call.node.operator == "MaxPool" {
        join_last(builder, &x, kernel.len(), Binary::Max)?
    } else {
        let sums = join_last(builder, &x, kernel.len(), Binary::Add)?;
        let divisors = divisors(&slides, call.flag("count_include_pad")?)?;
        builder.binary(Binary::Div, &sums, &divisors)?
    };
    pooled.move_axis(&builder.budget, kernel.len() + 1, 1)
}

/// What each window's sum is divided by, channels last. An overhang from rounding up never counts.
fn divisors(slides: &[Slide], with_padding: bool) -> Outcome<Tensor> {
    let mut divisors = vec![1];
    for Slide { axis, padding_after } in slides {
        let end = axis.padding + axis.input;
        let counted = if with_padding { 0..end + padding_after } else { axis.padding..end };
        let count = |output| {
            let places = (0..axis.kernel).map(|tap| output * axis.stride + tap * axis.dilation);
            places.filter(|place| counted.contains(place)).count()
        };
        let counts: Vec<_> = (0..axis.output).map(count).collect();
        // Here the specification's tests count the overhang, and onnxruntime does not.
        let disputed = with_padding && axis.dilation > 1 && counts.last() != Some(&axis.kernel);
        ensure!(!disputed, "ceil_mode with dilations and count_include_pad is ambiguous");
        divisors = divisors.iter().flat_map(|all| counts.iter().map(move |n| all * n)).collect();
    }
    let shape = slides.iter().map(|slide| slide.axis.output).chain([1]).collect();
    Tensor::list(Kind::Float, divisors.into_iter().map(|count| count as f64))?.reshape(shape)
}

pub fn global_pool(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let x = call.input(0)?;
    reduce_axes(builder, call, &(2..x.rank()).collect::<Vec<_>>())
}

pub fn reduce(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let rank = call.input(0)?.rank();
    let mut axes = distinct_axes(&call.ints_or_input("axes")?.unwrap_or_default(), rank)?;
    if axes.is_empty() && !call.flag("noop_with_empty_axes")? {
        axes = (0..rank).collect();
    }
    reduce_axes(builder, call, &axes)
}

fn reduce_axes(builder: &mut Builder, call: &Call, axes: &[usize]) -> Outcome<Tensor> {
    let x = call.input(0)?;
    let (kept, joined): (Vec<_>, Vec<_>) = (0..x.rank()).partition(|axis| !axes.contains(axis));
    let windows = x.transpose(&builder.budget, &[kept, joined].concat())?;
    let reduced = match call.node.operator.as_str() {
        "ReduceMax" | "GlobalMaxPool" => join_last(builder, &windows, axes.len(), Binary::Max)?,
        "ReduceSum" => join_last(builder, &windows, axes.len(), Binary::Add)?,
        "ReduceProd" => join_last(builder, &windows, axes.len(), Binary::Mul)?,
        norm @ ("ReduceL1" | "ReduceL2" | "ReduceSumSquare") => {
            let sizes = match norm {
                "ReduceL1" => builder.unary(Unary::Abs, &windows)?,
                _ => builder.binary(Binary::Mul, &windows, &windows)?,
            };
            let sums = join_last(builder, &sizes, axes.len(), Binary::Add)?;
            if norm == "ReduceL2" { builder.unary(Unary::Sqrt, &sums)? } else { sums }
        }
        "ReduceMin" => {
            ensure!(x.kind != Kind::Boolean, "it is not supported on truth values");
            let negated = builder.with(Binary::Mul, &windows, -1.0)?;
            let largest = join_last(builder, &negated, axes.len(), Binary::Max)?;
            builder.with(Binary::Mul, &largest, -1.0)?
        }
        _ => {
            let sums = join_last(builder, &windows, axes.len(), Binary::Add)?;
            builder.with(Binary::Div, &sums, (x.cells.len() / sums.cells.len()) as f64)?
        }
    };
    if call.int("keepdims")? == Some(0) {
        return Ok(reduced);
    }
    let length = |axis| if axes.contains(&axis) { 1 } else { x.shape[axis] };
    reduced.reshape((0..x.rank()).map(length).collect())
}

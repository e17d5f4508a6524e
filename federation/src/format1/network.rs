//! The float network in a checkpoint of format 1.

use tacita_models::float::{Network, Operation};
use tacita_models::{onnx, training};

use super::stored;
use crate::Job;

/// `None` if the checkpoint does not fit the job.
pub(super) fn restore(job: &Job, saved: &stored::Network) -> Option<Network> {
    let mut network = match job.start() {
        Some(file) => onnx::import_bytes(file).ok()?,
        None => standardising(job, &saved.features)?,
    };
    (network.parameter_count() == saved.parameters.len()).then_some(())?;
    network.set_parameters(&saved.parameters);
    Some(network)
}

/// The job's layers, on standardised values. A value that never varied is ignored.
fn standardising(job: &Job, features: &[(f32, f32)]) -> Option<Network> {
    let shape = job.data.image.clone().unwrap_or_else(|| vec![job.schema().width()]);
    let (layers, classes) = (job.model.layers.as_ref()?, job.data.classes.len());
    let mut network = training::from_layers(&shape, layers, classes, 0).ok()?;
    let Operation::Affine { scale, offset, .. } = &mut network.nodes[0].operation else {
        return None;
    };
    let group = scale.len().checked_div(features.len())?;
    for (place, (scale, offset)) in scale.iter_mut().zip(offset).enumerate() {
        let &(mean, deviation) = features.get(place.checked_div(group)?)?;
        *scale = Some(deviation.recip()).filter(|factor| factor.is_finite()).unwrap_or(0.0);
        *offset = -mean * *scale;
    }
    Some(network)
}

//! An ONNX file is imported: a small pipeline is compiled, and a small network is run on one row.
#![no_main]

use tacita_fuzz::prediction::compiled_pipeline;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    compiled_pipeline(file);
    let Ok(network) = tacita_models::onnx::import_bytes(file) else { return };
    let widths = network.widths();
    if widths.iter().sum::<usize>() < 1 << 16 {
        assert_eq!(network.scores(&vec![0.5; widths[0]]).len(), network.heads.len());
    }
});

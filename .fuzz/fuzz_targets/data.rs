//! A table, an array or an image is described, sampled and read. The first byte picks the kind of file.
#![no_main]

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use tacita_data::{Column, Description, Fit, Input, Preprocessing, Reader, Request, Schema};
use tacita_fuzz::files::{BETWEEN_FILES, EXTENSIONS};
use tacita_fuzz::pick;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

fn archive(files: &[u8]) -> Option<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for file in files.split(|&byte| byte == BETWEEN_FILES) {
        let mut parts = file.splitn(2, |&byte| byte == b'\n');
        archive.start_file(str::from_utf8(parts.next()?).ok()?, options).ok()?;
        archive.write_all(parts.next()?).ok()?;
    }
    Some(archive.finish().ok()?.into_inner())
}

fn read(path: &Path, request: Request) {
    let Ok(mut reader) = Reader::open(path, request) else { return };
    for _ in 0..16 {
        let Ok(Some(batch)) = reader.next_batch(3) else { return };
        assert_eq!(batch.rows.values().len(), batch.len() * request.schema.width());
    }
}

fn read_table(path: &Path) {
    let sex = Column { categories: vec!["f".into(), "m".into()], ..Column::number("sex") };
    let age = Column { missing_codes: vec![-1.0], ..Column::number("age") };
    let schema = Schema::Table(vec![age, Column::number("blood sugar"), sex]);
    read(path, Request::new(&schema).labelled(Some("y"), &[]));
    read(path, Request::new(&schema).with_id(Some("id")).sparing_bad_rows());
    tacita_data::sample(path, &["age"]).ok();
}

fn read_array(path: &Path, shape: Vec<usize>) {
    let inputs = Schema::Inputs(vec![Input::new("x", shape.clone()), Input::new("y", vec![1])]);
    let schema = Schema::Array(shape);
    if schema.width() < 1 << 12 {
        read(path, Request::new(&schema).sparing_bad_rows());
        read(path, Request::new(&schema).labelled(None, &[]));
        read(path, Request::new(&inputs));
    }
    read(path, Request::new(&Schema::Array(vec![1])).of_targets());
    tacita_data::read_archive(path, 8, 1 << 12).ok();
}

fn read_image(path: &Path) {
    read(path, Request::new(&Schema::Array(vec![1, 4, 4])));
    for fit in [Fit::Crop { shorter: Some(6) }, Fit::Pad] {
        let preprocessing = Some(Preprocessing { fit, normalised: Vec::new() });
        read(path, Request::new(&Schema::Image { shape: vec![3, 4, 5], preprocessing }));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&extension, bytes)) = pick(&EXTENSIONS, bytes) else { return };
    let is_archive = matches!(extension, "xlsx" | "npz");
    let Some(content) = (if is_archive { archive(bytes) } else { Some(bytes.into()) }) else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("data").with_extension(extension);
    fs::write(path, content).unwrap();
    match tacita_data::describe(path) {
        Ok(Description::Array { shape, .. }) => read_array(path, shape),
        Ok(Description::Images { .. }) => read_image(path),
        Ok(Description::Table { .. }) | Err(_) => read_table(path),
    }
});

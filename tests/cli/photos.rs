//! Photos and arrays for a network that was trained elsewhere, against torchvision's results.

use tacita_data::{Fit, Preprocessing, Request, Schema};

use crate::answers::{array, read, with_fixtures};
use crate::support::Sandbox;

const COMPILE: &str = "compile network.onnx --reveal scores -o m.tacita --calibrate";
const SIDE: usize = 14;

/// Writes torchvision's cropped photos as floats: `map` takes a channel and a pixel from 0 to 1.
fn write_floats(sandbox: &Sandbox, name: &str, map: impl Fn(usize, f32) -> f32) {
    let pixels = array(sandbox, "imagenet.npy").1.into_iter().enumerate();
    let floats = pixels.flat_map(|(at, it)| map(at / SIDE / SIDE % 3, it / 255.0).to_le_bytes());
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (24, 3, 14, 14)}\n";
    let start = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    sandbox.write(name, [start, floats.collect()].concat());
}

fn sandbox() -> Sandbox {
    let sandbox = with_fixtures("photos");
    let (means, deviations) = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    write_floats(&sandbox, "normalised.npy", |at, it| (it - means[at]) / deviations[at]);
    write_floats(&sandbox, "fractions.npy", |_, it| it);
    write_floats(&sandbox, "whole.npy", |_, it| (255.0 * it).round());
    sandbox
}

fn scores(sandbox: &Sandbox, data: &str) -> Vec<f32> {
    sandbox.run(&format!("predict {data} --local m.tacita -o found.npy")).succeeds();
    array(sandbox, "found.npy").1.chunks(4).flat_map(|row| row[1..].to_vec()).collect()
}

#[track_caller]
fn assert_gives_pytorchs_scores(sandbox: &Sandbox, data: &str) {
    for (found, expected) in scores(sandbox, data).iter().zip(array(sandbox, "scores.npy").1) {
        assert!((found - expected).abs() < 0.01, "{data}: {found} for {expected}");
    }
}

#[test]
fn every_fit_gives_torchvisions_bytes() {
    let sandbox = with_fixtures("photos");
    for (name, channels, fit) in [
        ("imagenet", 3, Fit::Crop { shorter: Some(16) }),
        ("crop", 3, Fit::Crop { shorter: None }),
        ("stretch", 3, Fit::Stretch),
        ("pad", 3, Fit::Pad),
        ("grey", 1, Fit::Crop { shorter: None }),
    ] {
        let preprocessing = Some(Preprocessing { fit, normalised: Vec::new() });
        let schema = Schema::Image { shape: vec![channels, SIDE, SIDE], preprocessing };
        let expected = array(&sandbox, &format!("{name}.npy")).1;
        let found = read(&sandbox, "all", Request::new(&schema));
        // Since version 13, Pillow may squeeze the columns first, which rounds otherwise.
        let slack = f32::from(matches!(fit, Fit::Stretch | Fit::Pad));
        assert_eq!(found.len(), expected.len());
        assert!(found.iter().zip(expected).all(|(own, it)| (own - it).abs() <= slack), "{name}");
    }
}

#[test]
fn photos_bytes_and_normalised_arrays_all_get_pytorchs_scores() {
    let sandbox = sandbox();
    let spelled_out =
        "--mean 0.485,0.456,0.406 --deviation 0.229,0.224,0.225 --fit crop --resize 16";
    for options in ["all --preprocess imagenet", &format!("normalised.npy {spelled_out}")] {
        let report = sandbox.run(&format!("{COMPILE} {options}")).succeeds();
        assert!(report.contains("photos: resized to 16 on the shorter side"), "{report}");
        for data in ["all", "imagenet.npy", "whole.npy", "normalised.npy"] {
            assert_gives_pytorchs_scores(&sandbox, data);
        }
        sandbox.run("predict fractions.npy --local m.tacita").fails(2, &["row 1", "from 0 to 1"]);
    }
}

#[test]
fn what_nobody_has_stated_is_refused() {
    let sandbox = sandbox();
    for (options, phrase) in [
        ("all", "--preprocess imagenet"),
        ("imagenet.npy", "--preprocess imagenet"),
        ("all --fit crop", "--preprocess imagenet"),
        ("all --preprocess unit", "01.png: it is 1 by 9 pixels"),
        ("all --mean 0.5", "both --mean and --deviation"),
        ("all --mean 123,116,103 --deviation 58", "divide larger ones by 255"),
        ("all --mean 0.5,0.5 --deviation 0.5", "for 2 channels"),
        ("all --preprocess unit --resize 13", "too small"),
    ] {
        sandbox.run(&format!("{COMPILE} {options}")).fails(2, &[phrase]);
    }
    sandbox.run(&format!("{COMPILE} normalised.npy")).succeeds();
    assert_gives_pytorchs_scores(&sandbox, "normalised.npy");
    sandbox.run("predict all --local m.tacita").fails(2, &["takes only arrays"]);

    sandbox.run(&format!("{COMPILE} fractions.npy --preprocess unit")).succeeds();
    assert_eq!(scores(&sandbox, "fractions.npy"), scores(&sandbox, "imagenet.npy"));
    let run = sandbox.run("predict all --local m.tacita").fails(2, &["01.png", "--fit crop"]);
    assert!(!run.stdout.contains("00.png,,") && run.stdout.contains("01.png,,"), "{}", run.stdout);
}

#[test]
fn a_model_of_bytes_refuses_fractions() {
    let sandbox = sandbox();
    let refuses_fractions = || {
        sandbox.run("predict whole.npy --local m.tacita").succeeds();
        sandbox.run("predict fractions.npy --local m.tacita").fails(2, &["multiply them by 255"]);
    };
    sandbox.run(&format!("{COMPILE} imagenet.npy --preprocess none")).succeeds();
    refuses_fractions();

    for (number, photo) in sandbox.path("all").read_dir().unwrap().enumerate() {
        let class = sandbox.path(&format!("classes/{}", number % 2));
        std::fs::create_dir_all(&class).unwrap();
        std::fs::copy(photo.unwrap().path(), class.join(format!("{number}.png"))).unwrap();
    }
    let job = "name = 'j'\n[data]\nimage = [3, 14, 14]\nclasses = ['0', '1']\n[model]\nkind = ";
    for model in ["'wisard'", "'network'\nlayers = []"] {
        sandbox.write("job.toml", format!("{job}{model}"));
        sandbox.run("train job.toml --data classes -o m.tacita").succeeds();
        refuses_fractions();
    }

    // An export scales its pixels, and takes photos as they were in training.
    sandbox.run("export m.tacita --onnx own.onnx").succeeds();
    let compile = "compile own.onnx -o m.tacita --calibrate";
    assert!(sandbox.run(&format!("{compile} all")).succeeds().contains("and averaged"));
    sandbox.run(&format!("{compile} all --preprocess unit")).fails(2, &["twice"]);
    sandbox.run(&format!("{compile} fractions.npy")).fails(2, &["multiply them by 255"]);
}

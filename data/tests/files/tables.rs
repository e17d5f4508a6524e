use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tacita_data::{Batch, Column, Description, Request, RowName, Schema, describe, limits};

use crate::{assert_refused, names, read};

pub fn schema() -> Schema {
    Schema::Table(vec![Column::number("age"), Column::number("blood_sugar")])
}

fn labelled(content: impl AsRef<[u8]>) -> Result<Batch, String> {
    read("t.csv", content, Request::new(&schema()).labelled(Some("ill"), &names("no yes")))
}

fn sugars(delimiter: char, cells: &[&str]) -> Result<Batch, String> {
    let rows = cells.iter().map(|cell| format!("1{delimiter}\"{cell}\"\n"));
    let text = format!("age{delimiter}blood_sugar\n{}", rows.collect::<String>());
    read("t.csv", text, Request::new(&schema()))
}

#[test]
fn every_way_to_save_a_table_reads_the_same() {
    let plain = "age,blood_sugar,ill\n61,5.5,no\n47,-1.25,yes\n80,1200,no\n";
    let tabs = format!("\u{feff}{}", plain.replace(',', "\t"));
    let texts = [
        plain.into(),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace(',', " , "),
        plain.replace(',', "|"),
        plain.replace(',', ";").replace('.', ","),
        plain.replace('\n', ",\n,,,\n  \n"),
        plain.replace('-', "−").replace("1200", "1.2E+03"),
        plain.replace("age,blood_sugar", "AGE ,Blood Sugar").replace("yes", " Yes"),
        format!("\u{feff}{plain}"),
        format!("sep=,\nWard 3; age, by admission\nExported,today\n\n{plain}"),
        "note,ill,blood_sugar,age\n\"a,\nb\",no,\"5,5\",61\ntotal,yes,\"-1,25\",47\n,no,1200,80"
            .into(),
    ];
    let bytes = [
        tabs.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        tabs.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        b"Gr\xf6\xdfe;age;blood_sugar;ill\n\xe9;61;5,5;no\n;47;-1,25;yes\n;80;1.200,0;no".to_vec(),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain(bytes) {
        let batch = labelled(&content).unwrap();
        assert_eq!(batch.rows.values(), [61.0, 5.5, 47.0, -1.25, 80.0, 1200.0]);
        assert_eq!(batch.labels, [0, 1, 0]);
        assert_eq!(batch.names, [1, 2, 3].map(RowName::Number));
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_place() {
    for (rows, cause) in [
        ("1,2,no\n1,inf,no", "t.csv: row 2, column \"blood_sugar\": \"inf\" is infinite"),
        ("1,1e39,no", "too large"),
        ("1,<5,no", "\"<5\" is not a number"),
        ("1,#DIV/0!,no", "is not a number"),
        ("1,2,maybe", "row 1, column \"ill\": unknown label \"maybe\""),
        ("1,2,1", "unknown label \"1\""),
        ("1,2,", "the label is missing"),
        ("1,2,no\n1,2,5,no", "row 2: it starts with \"1\" and has 4 cells"),
        ("1,no", "has 2 cells, but the header has 3"),
        ("1,2,\"no\n3,4,no\n", "is a quote left open?"),
        ("1,\u{1b}[2J,no", r"\u{1b}[2J"),
        ("", "there are no data rows"),
    ] {
        assert_refused(labelled(format!("age,blood_sugar,ill\n{rows}")), cause);
    }
    for (content, cause) in [
        (&b""[..], "the table is empty"),
        (b"age,sugar,ill\n1,2,no", "missing column \"blood_sugar\"; the header has \"age\""),
        (b"age,age,blood_sugar,ill\n1,1,2,no", "more than one column is named \"age\""),
        (b"61,5.5,0\n47,1,1", "there is no header"),
        (b"a\0g\0e\0", "UTF-16 without a byte-order mark"),
        (b"age,blood_sugar,ill\n1,2,n\xe9", "CSV UTF-8"),
        (b"id,age,blood_sugar,ill\n7,1,2,no\nTotal,1,2,no", "the last row is a total"),
    ] {
        assert_refused(labelled(content), cause);
    }
}

#[test]
fn a_mark_that_might_separate_thousands_needs_another_cell_to_settle_it() {
    for (delimiter, cells, first) in [
        (',', &["1.250"][..], 1.25),
        (';', &["1,250", "0,5"], 1.25),
        (';', &["1.250", "0.5"], 1.25),
        (';', &["1 250,5"], 1250.5),
        (',', &["1,250.5"], 1250.5),
        (',', &["1,250,000"], 1.25e6),
    ] {
        assert_eq!(sugars(delimiter, cells).unwrap().rows.values()[1], first, "{cells:?}");
    }
    for cells in [&["1,250"][..], &["1.250"], &["1.250", "0,5"], &["1,250", "0.5"]] {
        assert_refused(sugars(';', cells), "is ambiguous");
    }
    assert_refused(sugars(';', &["0,5", "0.5"]), "but other cells have \",\"");
    assert_refused(sugars(';', &["1 25"]), "is not a number");
}

#[test]
fn gaps_categories_and_ids() {
    let chol = Column { missing_codes: vec![0.0], ..Column::number("chol") };
    let ward = Column { categories: names("icu NA 3"), ..Column::number("ward") };
    let schema = Schema::Table(vec![chol, ward]);
    let request = Request::new(&schema).with_id(Some("id"));
    let text = "id,ward,chol\n007,ICU,?\nb,NA,0.0\nc,3.0,NaN\nd,,n/a\ne,?,210\n";
    let batch = read("t.csv", text, request).unwrap();
    let shown: Vec<_> = batch.rows.iter().map(|row| format!("{row:.0?}")).collect();
    let expected = [
        "NaN, 1, 0, 0",
        "NaN, 0, 1, 0",
        "NaN, 0, 0, 1",
        "NaN, NaN, NaN, NaN",
        "210, NaN, NaN, NaN",
    ];
    assert_eq!(shown, expected.map(|row| format!("[{row}]")));
    assert_eq!(batch.ids, names("007 b c d e"));
    assert_refused(read("t.csv", "id,ward,chol\na,er,1", request), "not among the categories");
}

#[test]
fn a_verbatim_column_tells_every_spelling_apart() {
    let categories = ["38.9", "Male", "Male ", "NA"].map(String::from).into();
    let code = Column { categories, is_verbatim: true, ..Column::number("code") };
    let schema = Schema::Table(vec![code.clone(), Column::number("x")]);
    schema.validate().unwrap();
    let request = Request::new(&schema);
    let batch = read("t.csv", "code,x\nMale,1\nMale ,1\nNA,1\nN/A,1\n", request).unwrap();
    let shown: Vec<_> = batch.rows.iter().map(|row| format!("{:.0?}", &row[..4])).collect();
    assert_eq!(shown, ["[0, 1, 0, 0]", "[0, 0, 1, 0]", "[0, 0, 0, 1]", "[NaN, NaN, NaN, NaN]"]);
    assert_refused(read("t.csv", "code,x\n038.9,1", request), "not among the categories");
    let in_memory = Column { takes_others: true, ..code }.read(&names("N/A 38.90"));
    assert_eq!(in_memory, (vec![0.0; 8], Vec::new()));
}

#[test]
fn true_and_false_are_one_and_zero() {
    let batch = sugars(',', &["True", "FALSE", " true"]).unwrap();
    assert_eq!(batch.rows.values(), [1.0, 1.0, 1.0, 0.0, 1.0, 1.0]);
    let schema = Schema::Table(vec![Column { categories: names("1 0"), ..Column::number("x") }]);
    for (classes, text) in [("0 1", "x,y\nFalse,True"), ("false true", "x,y\n0,1")] {
        let request = Request::new(&schema);
        let batch = read("t.csv", text, request.labelled(Some("y"), &names(classes))).unwrap();
        assert_eq!((batch.rows.values(), &batch.labels[..]), (&[0.0, 1.0][..], &[1][..]));
    }
}

#[test]
fn the_header_is_found_without_a_schema() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "Export, 2026\n\n;age;sugar\n0;61;5,5\n1;47;1,5\n").unwrap();
    assert_eq!(describe(file.path()).unwrap(), Description::Table { header: names("age sugar") });
}

#[test]
fn columns_may_be_named_by_numbers() {
    let schema = Schema::Table(vec![Column::number("1"), Column::number("0")]);
    let batch = read("t.csv", "0,1,y\n0,1,1\n", Request::new(&schema)).unwrap();
    assert_eq!(batch.rows.values(), [1.0, 0.0]);
}

#[test]
fn an_endless_row_is_refused() {
    let row = "9".repeat(limits::ROW_BYTES as usize + (1 << 20));
    assert_refused(labelled(format!("age,blood_sugar,ill\n1,2,no\n{row}")), "row 2: longer than");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn any_number_survives_either_decimal_mark(value in prop::num::f32::NORMAL) {
        for (delimiter, mark) in [(',', "."), (';', ",")] {
            let cells = [value.to_string(), "0.5".into()].map(|cell| cell.replace('.', mark));
            let batch = sugars(delimiter, &[&cells[0], &cells[1]]).unwrap();
            prop_assert_eq!(batch.rows.values()[1], value);
        }
    }

    #[test]
    fn any_text_gives_whole_finite_rows_or_a_refusal(rows in "([-1,;.e\"\n\r é]|no|,5,no\n){0,20}") {
        if let Ok(batch) = labelled(format!("age,blood_sugar,ill\n{rows}")) {
            prop_assert_eq!((batch.rows.len(), batch.labels.len()), (batch.len(), batch.len()));
            prop_assert!(!batch.rows.values().iter().any(|value| value.is_infinite()));
        }
    }
}

#[test]
fn a_schema_from_a_server_cannot_take_a_patients_row_for_the_header() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("table.csv");
    let rows = |text: &str, names: &[&str]| {
        std::fs::write(&path, text).unwrap();
        let schema = Schema::Table(names.iter().copied().map(Column::number).collect());
        let reader = tacita_data::Reader::open(&path, Request::new(&schema).sparing_bad_rows());
        reader.ok().map(|mut reader| reader.read_all().unwrap().len())
    };
    for (text, name) in [
        ("hiv,ward\nno,a\nyes,b\nno,c\nno,4\nno,d\n", "yes"),
        ("hiv,age\nno,60\nyes,70\nno,80\n", "yes"),
        ("hiv;bmi\nyes;2,5x\nno;3,5x\n", "yes;2"),
    ] {
        assert_eq!(rows(text, &[name]), None, "{text}");
    }
    for above in ["", "Export\n", "Date,2024\n\n", "who,lab,lab\n", "Ward,north,all\nBy,us,\n"] {
        let text = format!("{above}id,age,bmi\na,60,21\nb,70,22\n");
        assert_eq!(rows(&text, &["age"]), Some(2), "{above}");
    }
}

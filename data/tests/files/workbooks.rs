use tacita_data::{Batch, Request};

use crate::tables::schema;
use crate::{archive, assert_refused, names, read};

const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

fn workbook(sheets: &[&str]) -> Result<Batch, String> {
    read("t.xlsx", file(sheets), Request::new(&schema()))
}

fn values(sheet: &str) -> String {
    format!("{:?}", workbook(&[sheet]).unwrap().rows.values())
}

/// Each sheet is given as lines of cells between commas, and then any merged areas after `&`. A line
/// that starts with `~` is hidden, and `@` after a number gives its format.
fn file(sheets: &[&str]) -> Vec<u8> {
    let (mut entries, mut formats) = (Vec::new(), vec!["General"]);
    let (mut listed, mut related) = (String::new(), String::new());
    for (n, sheet) in sheets.iter().enumerate() {
        listed += &format!(r#"<sheet name="S{n}" sheetId="{n}" r:id="r{n}"/>"#);
        related += &format!(
            r#"<Relationship Id="r{n}" Type="{RELATIONS}/worksheet" Target="worksheets/{n}.xml"/>"#
        );
        let (mut cells, mut parts) = (String::new(), sheet.split('&'));
        for (row, line) in (1..).zip(parts.next().unwrap().lines()) {
            let (hidden, line) = line.strip_prefix('~').map_or((0, line), |line| (1, line));
            cells += &format!(r#"<row r="{row}" hidden="{hidden}">"#);
            for (column, cell) in ('A'..).zip(line.split(',')).filter(|(_, cell)| !cell.is_empty())
            {
                let (cell, format) = cell.split_once('@').unwrap_or((cell, "General"));
                let style = formats.len();
                formats.push(format);
                let rest = match cell.parse::<f64>() {
                    Ok(_) => format!("><v>{cell}</v>"),
                    Err(_) if cell.starts_with('=') => format!("><f>{}</f>", &cell[1..]),
                    Err(_) => format!(r#" t="inlineStr"><is><t>{cell}</t></is>"#),
                };
                cells += &format!(r#"<c r="{column}{row}" s="{style}"{rest}</c>"#);
            }
            cells += "</row>";
        }
        let merges: String = parts.map(|area| format!(r#"<mergeCell ref="{area}"/>"#)).collect();
        let xml = format!(
            "<worksheet><sheetData>{cells}</sheetData><mergeCells>{merges}</mergeCells></worksheet>"
        );
        entries.push((format!("xl/worksheets/{n}.xml"), xml));
    }
    let root = format!(
        r#"<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>"#
    );
    let book = format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>"#);
    let (mut codes, mut styles) = (String::new(), String::new());
    for (id, code) in (164..).zip(formats) {
        codes += &format!("<numFmt numFmtId='{id}' formatCode='{}'/>", code.replace('<', "&lt;"));
        styles += &format!("<xf numFmtId='{id}'/>");
    }
    let styles = format!("<numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs>");
    entries.extend([
        ("xl/styles.xml".into(), format!("<styleSheet>{styles}</styleSheet>")),
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{related}</Relationships>")),
        ("xl/workbook.xml".into(), book),
    ]);
    archive(&entries)
}

#[test]
fn the_sheet_with_the_columns_is_read() {
    let table = "Ward 3\n\n,Age,,Blood sugar,note\n,61,,1.25,a \"b\n\n,47\n,,,-5";
    let batch = workbook(&["Read me", table, ""]).unwrap();
    assert_eq!(format!("{:?}", batch.rows.values()), "[61.0, 1.25, 47.0, NaN, NaN, -5.0]");
}

#[test]
fn doubtful_workbooks_are_refused() {
    let table = "age,blood_sugar\n1,2";
    assert_refused(workbook(&[table, table]), "the sheets \"S0\", \"S1\" could each be the table");
    assert_refused(workbook(&["age,blood_sugar\n1,=A2*2"]), "never calculated");
    assert_refused(read("t.xlsx", table, Request::new(&schema())), "cannot be read as an xlsx");
}

#[test]
fn a_cell_that_is_merged_downwards_holds_for_each_of_its_rows() {
    let visits = "age,blood_sugar\n61,1\n,2\n99,3\n,4&A2:A4";
    assert_eq!(values(visits), "[61.0, 1.0, 61.0, 2.0, 61.0, 3.0, NaN, 4.0]");
    let tall_rows = "age,blood_sugar\n\n61,1\n\n47,2\n&A1:A2&B1:B2&A3:A4&B3:B4&A5:A6&B5:B6";
    assert_eq!(values(tall_rows), "[61.0, 1.0, 47.0, 2.0]");
    let tall_header = "Ward\nage,blood_sugar,pressure\n,,low,high\n61,1&A1:D1&A2:A3&B2:B3&C2:D2";
    assert_eq!(values(tall_header), "[61.0, 1.0]");
    assert_refused(workbook(&["age,blood_sugar\n,1\n47,2&A1:A2"]), "\"age\" is not a number");
}

#[test]
fn columns_cannot_share_a_merged_cell() {
    assert_refused(
        workbook(&["age,blood_sugar\n61,1\n47&A3:B3"]),
        "row 2, column \"blood_sugar\": the cells A3:B3 are merged across columns; unmerge",
    );
    assert_refused(workbook(&["id,age,blood_sugar\nx,61,1\nA footnote&A3:C3"]), "A3:C3");
    assert_eq!(values("age,,blood_sugar\n61,,1&A1:B1&A2:B2"), "[61.0, 1.0]");
    assert_refused(workbook(&["age,blood_sugar\n61,1&B2:A1"]), "damaged");
}

#[test]
fn hidden_rows_of_data_are_refused() {
    assert_refused(
        workbook(&["Ward 3\nage,blood_sugar\n61,1\n~47,2"]),
        "row 4 of the sheet \"S0\" is hidden or filtered out; show all rows",
    );
    assert_eq!(values("~Ward 3\nage,blood_sugar\n~\n61,1"), "[61.0, 1.0]");
    assert!(workbook(&["Notes\n~old", "age,blood_sugar\n61,1"]).is_ok());
}

#[test]
fn an_id_is_what_the_sheet_shows() {
    let schema = schema();
    let ids = |rows: &str| {
        let sheet = format!("id,age,blood_sugar\n{rows}");
        read("t.xlsx", file(&[&sheet]), Request::new(&schema).with_id(Some("id")))
    };
    let rows = r#"30119@0000000,61@000,1
,47,2
12345678@[$-409]00000,1,1
1234@"P-"000\-00_ ;0,1,1
x7@0000,1,1
8@0.00,1,1&A2:A3"#;
    let batch = ids(rows).unwrap();
    assert_eq!(batch.ids, names("0030119 0030119 12345678 P-012-34 x7 8"));
    assert_eq!(batch.rows.values()[0], 61.0);
    assert_refused(ids("7@[<=99]000;00000,1,1"), "store the ids as text");
}

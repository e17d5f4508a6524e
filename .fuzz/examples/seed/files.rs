//! Circuits, tables, arrays and images, and what comes over TCP.

use tacita_fuzz::files::{BETWEEN_FILES, EXTENSIONS, Record};

use crate::{found_in, keep, keep_record};

const EVERY_GATE: &str = "6 11\n2 2 2\n1 3\n\n2 1 0 2 4 XOR\n2 1 1 3 5 AND\n1 1 4 6 INV\n\
                          1 1 1 7 EQ\n1 1 5 8 EQW\n4 2 4 5 6 7 9 10 MAND\n";

const TABLES: [&str; 3] = [
    "id,age,blood sugar,sex,y\n7,61,1.25,f,no\n\"a \"\"b\",-1,NA,m,yes\n9,4e1,,f,no\n",
    "\u{feff}sep=;\r\nid;Age;Blood_Sugar;sex;y\r\n1;61;1.234,5;F;0\r\n\r\n2;47;0,5;m;1\r\n",
    "Ward 3\n\nid\tage\tblood sugar\tsex\ty\n1\t1,000\t<5\tm\tTRUE\n2\t 3 \t12%\tx\t1.0\n",
];

pub fn keep_all() {
    keep("bristol", EVERY_GATE.as_bytes());
    keep_record(Record::Packets, b"\0\x02hi\0\x09and again\0\x01!");
    keep_record(Record::ProxyReply, b"HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\n\r\n");

    TABLES.iter().for_each(|table| keep_data("csv", table.as_bytes()));
    let wide = format!("\u{feff}{}", TABLES[0]);
    keep_data("csv", &Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes)));
    for (extension, stored_as) in [("xlsx", "sheets"), ("png", "png"), ("tif", "tif")] {
        found_in(&[".fuzz/seeds"], stored_as).iter().for_each(|file| keep_data(extension, file));
    }
    let labels = array("<i8", "False", "2,", &[0; 16]);
    for rows in [
        array("<f4", "False", "2, 3", &[0x3f; 24]),
        array(">f8", "True", "2, 2", &[0x40; 32]),
        array("|u1", "False", "2, 1, 2, 2", &[9; 8]),
        array("<f2", "False", "2, 2, 2, 3", &[0x3c; 48]),
    ] {
        keep_data("npy", &rows);
        keep_data("npz", &[&b"x.npy\n"[..], &rows, &[BETWEEN_FILES], b"y.npy\n", &labels].concat());
    }
}

fn keep_data(extension: &str, file: &[u8]) {
    let place = EXTENSIONS.iter().position(|&known| known == extension).unwrap();
    keep("data", &[&[place as u8], file].concat());
}

fn array(element: &str, by_column: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{element}', 'fortran_order': {by_column}, 'shape': ({shape})}}\n");
    [&b"\x93NUMPY\x01\0"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes(), values]
        .concat()
}

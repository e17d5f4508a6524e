//! One array in NumPy's format, read a run of rows at a time.

use std::io::{Read, Seek, SeekFrom};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::Element;
use crate::files::error::{Checked, Problem, refuse};

/// NumPy's own reader refuses longer headers.
const HEADER_BYTES: u32 = 10_000;

pub(super) trait Storage: Read + Seek + Send {}
impl<T: Read + Seek + Send> Storage for T {}

pub(super) struct Npy {
    storage: Box<dyn Storage>,
    start: u64,
    pub shape: Vec<usize>,
    pub is_column_major: bool,
    kind: TypeChar,
    item_bytes: usize,
    is_big_endian: bool,
}

/// The parser allocates whatever length a header claims, and recurses into its brackets.
fn read_header(storage: &mut dyn Storage) -> Checked<NpyHeader> {
    let mut head = Vec::new();
    (&mut *storage).take(u64::from(HEADER_BYTES) + 12).read_to_end(&mut head)?;
    let (start, length) = match head.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => refuse!("this is not a NumPy array"),
    };
    let Some(text) = head[start..].get(..length as usize) else {
        refuse!("the array's header is cut short, or longer than {HEADER_BYTES} bytes");
    };
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        refuse!("an array of records is not read; save a plain array of numbers");
    }
    storage.seek(SeekFrom::Start(start as u64 + u64::from(length)))?;
    NpyHeader::from_reader(&head[..]).map_err(|error| Problem::from(error).at("damaged header"))
}

impl Npy {
    pub fn open(mut storage: Box<dyn Storage>) -> Checked<Self> {
        let header = read_header(&mut *storage)?;
        let unread = || format!("the element type {} is not read", header.dtype().descr());
        let DType::Plain(element) = header.dtype() else { refuse!("{}", unread()) };
        let (kind, item_bytes) = (element.type_char(), element.num_bytes().unwrap_or(0));
        match (kind, item_bytes) {
            (TypeChar::Bool, 1)
            | (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8)
            | (TypeChar::Float, 2 | 4 | 8)
            | (TypeChar::UnicodeStr | TypeChar::ByteStr, 1..=4096) => {}
            _ => refuse!("{}; save the array as integers or floats", unread()),
        }
        let start = storage.stream_position()?;
        let present = storage.seek(SeekFrom::End(0))? - start;
        let shape = header.shape();
        let needed = shape.iter().try_fold(item_bytes as u64, |all, &axis| all.checked_mul(axis));
        if needed != Some(present) {
            refuse!(
                "the array is damaged: {present} bytes do not fill its shape {shape:?} exactly"
            );
        }
        Ok(Self {
            storage,
            start,
            shape: shape.iter().map(|&axis| usize::try_from(axis)).collect::<Result<_, _>>()?,
            is_column_major: header.order() == Order::Fortran,
            kind,
            item_bytes,
            is_big_endian: element.endianness() == Endianness::Big,
        })
    }

    pub fn is_text(&self) -> bool {
        matches!(self.kind, TypeChar::UnicodeStr | TypeChar::ByteStr)
    }

    pub fn element(&self) -> Element {
        let unused_bits = 64 - 8 * self.item_bytes.min(8);
        match self.kind {
            TypeChar::Bool => Element::Integer { min: 0, max: 1 },
            TypeChar::Uint => Element::Integer { min: 0, max: u64::MAX >> unused_bits },
            TypeChar::Int => {
                Element::Integer { min: i64::MIN >> unused_bits, max: u64::MAX >> 1 >> unused_bits }
            }
            _ => Element::Real,
        }
    }

    /// Items in the file's order, little-endian.
    fn bytes(&mut self, first: usize, count: usize) -> Checked<Vec<u8>> {
        let mut bytes = vec![0; count * self.item_bytes];
        self.storage.seek(SeekFrom::Start(self.start + (first * self.item_bytes) as u64))?;
        self.storage.read_exact(&mut bytes)?;
        if self.is_big_endian && self.kind != TypeChar::ByteStr {
            let word = if self.kind == TypeChar::UnicodeStr { 4 } else { self.item_bytes };
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }

    /// `count` numbers from the `first` on, in the file's order.
    pub fn numbers<T>(
        &mut self,
        first: usize,
        count: usize,
        convert: impl Fn(f64) -> T,
    ) -> Checked<Vec<T>> {
        let bytes = self.bytes(first, count)?;
        macro_rules! each {
            ($item:ty, $widen:expr) => {{
                let items = bytes.as_chunks().0.iter().map(|&item| <$item>::from_le_bytes(item));
                items.map($widen).map(convert).collect()
            }};
        }
        Ok(match (self.kind, self.item_bytes) {
            // Any byte but 0 is true; Pillow's one-bit images hold 255.
            (TypeChar::Bool, 1) => each!(u8, |item| f64::from(item != 0)),
            (TypeChar::Uint, 1) => each!(u8, f64::from),
            (TypeChar::Uint, 2) => each!(u16, f64::from),
            (TypeChar::Uint, 4) => each!(u32, f64::from),
            (TypeChar::Uint, 8) => each!(u64, |item| item as f64),
            (TypeChar::Int, 1) => each!(i8, f64::from),
            (TypeChar::Int, 2) => each!(i16, f64::from),
            (TypeChar::Int, 4) => each!(i32, f64::from),
            (TypeChar::Int, 8) => each!(i64, |item| item as f64),
            (TypeChar::Float, 2) => each!(half::f16, f64::from),
            (TypeChar::Float, 4) => each!(f32, f64::from),
            (TypeChar::Float, 8) => each!(f64, f64::from),
            _ => refuse!("the array holds text, not numbers"),
        })
    }

    /// How many values it holds.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// NumPy's name for the type of its numbers.
    pub fn dtype(&self) -> String {
        let family = match self.kind {
            TypeChar::Bool => return "bool".into(),
            TypeChar::Int => "int",
            TypeChar::Uint => "uint",
            TypeChar::Float => "float",
            _ => "str",
        };
        format!("{family}{}", 8 * self.item_bytes)
    }

    /// All of an array of integers, also those that a float cannot hold.
    pub fn integers(&mut self) -> Checked<Vec<i64>> {
        if self.item_bytes != 8 || self.is_text() {
            return self.numbers(0, self.count(), |number| number as i64);
        }
        let bytes = self.bytes(0, self.count())?;
        let all: Vec<_> = bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes).collect();
        if self.kind == TypeChar::Uint && all.iter().any(|&integer| integer < 0) {
            refuse!("integers must be below 2**63");
        }
        Ok(all)
    }

    /// Like [`Self::numbers`], for an array of text.
    pub fn texts(&mut self, first: usize, count: usize) -> Checked<Vec<String>> {
        let bytes = self.bytes(first, count)?;
        let decode = |item: &[u8]| {
            let text: String = if self.kind == TypeChar::ByteStr {
                String::from_utf8_lossy(item).into()
            } else {
                let codes = item.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
                codes
                    .map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect()
            };
            text.trim_end_matches('\0').to_owned()
        };
        Ok(bytes.chunks_exact(self.item_bytes).map(decode).collect())
    }
}

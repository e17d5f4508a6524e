//! A whole model, and the file that holds it.

use std::path::Path;
use std::{fmt, io};

use rayon::prelude::*;
use tacita_data::Rows;
use zeroize::Zeroizing;

use crate::card::{Answer, Card, CardFields, EncodeError, Encoded, Version};
use crate::integer::wisard::BLOCK_ROWS;
use crate::integer::{self, Invalid, Parameters};
use crate::{FormatError, Kind, LoadError, Provenance, format1, read_model_file, write_atomically};

/// A card with the secret parameters that fit it.
#[derive(Clone)]
pub struct Model {
    card: Card,
    parameters: Vec<Parameters>,
    onnx: Option<Zeroizing<Vec<u8>>>,
    provenance: Provenance,
}

impl Model {
    /// Checks the card, and the parameters of each of its stages against it.
    pub fn new(card: CardFields, parameters: Vec<Parameters>) -> Result<Self, Invalid> {
        let card = Card::try_from(card)?;
        card.plan.check(&parameters)?;
        Ok(Self { card, parameters, onnx: None, provenance: Provenance::default() })
    }

    /// Keeps the float network that the model was trained as, for export. It is as secret as the
    /// parameters.
    pub fn with_onnx(self, onnx: Vec<u8>) -> Self {
        Self { onnx: Some(Zeroizing::new(onnx)), ..self }
    }

    /// The same model under another version.
    pub fn with_version(self, version: Version) -> Self {
        Self { card: self.card.with_version(version), ..self }
    }

    /// The ONNX file from [`Self::with_onnx`], if any.
    pub fn onnx(&self) -> Option<&[u8]> {
        self.onnx.as_ref().map(|onnx| onnx.as_slice())
    }

    /// Keeps what compiling found out, for the owner's benchmarks.
    pub fn with_provenance(self, provenance: Provenance) -> Self {
        Self { provenance, ..self }
    }

    /// Empty unless the model was compiled, by this release or a later one.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// The public half.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// The secret half, stage by stage.
    pub fn parameters(&self) -> &[Parameters] {
        &self.parameters
    }

    /// For each row, each head's answer, computed in the clear. See [`Card::encode`].
    pub fn predict(
        &self,
        rows: &Rows,
        rows_before: usize,
    ) -> Result<Vec<Vec<Answer>>, PredictError> {
        self.predict_each(rows, rows_before)?.into_iter().map(|row| Ok(row?)).collect()
    }

    /// The same, with the reason in place of the answers for each row that the model refuses.
    pub fn predict_each(
        &self,
        rows: &Rows,
        rows_before: usize,
    ) -> Result<Vec<Result<Vec<Answer>, EncodeError>>, PredictError> {
        let (card, values) = (&self.card, self.card.values_of(rows)?);
        let answer = |(block, values): (usize, &[f32])| -> Result<Vec<_>, PredictError> {
            let rows_before = rows_before + block * BLOCK_ROWS;
            let Encoded { codes, refusals } = card.encode_values(values, rows_before);
            let outputs = integer::evaluate(&card.plan, &self.parameters, &codes);
            let outcome = |(row, (outputs, refusal)): (usize, (_, Option<_>))| {
                let answers = card.decode(outputs)?.ok_or(EncodeError::Unusual { row });
                Ok(refusal.map_or(answers, Err))
            };
            let rows = outputs.chunks_exact(card.plan.outputs()).zip(refusals);
            (rows_before + 1..).zip(rows).map(outcome).collect()
        };
        // A block's codes stay in the cache.
        let blocks = values.par_chunks(BLOCK_ROWS * card.schema.width()).enumerate();
        let blocks: Result<Vec<_>, _> = blocks.map(answer).collect();
        Ok(blocks?.into_iter().flatten().collect())
    }

    /// The content of the model's file.
    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        Kind::Whole.pack(&(&self.card, &self.parameters, self.onnx(), &self.provenance))
    }

    /// Reads and checks the content of a file of any format so far.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        let (card, parameters, onnx, provenance) = Kind::Whole.unpack::<format1::Whole>(bytes)?;
        Ok(Self { onnx: onnx.map(Zeroizing::new), provenance, ..Self::new(card, parameters)? })
    }

    /// Writes the model's file atomically, readable by its owner alone.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        write_atomically(path, &self.to_bytes())
    }

    /// The same from a path.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let bytes = read_model_file(path)
            .map_err(|cause| LoadError::Unreadable { path: path.into(), cause })?;
        Self::from_bytes(&bytes).map_err(|cause| LoadError::Format { path: path.into(), cause })
    }
}

/// Why rows got no answers in the clear.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PredictError {
    /// A row is refused.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The model gave codes that its own card has no meaning for.
    #[error("the model is invalid: {0}")]
    Invalid(#[from] Invalid),
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Model").field("version", &self.card.version).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use ring::digest::{SHA256, digest};

    use super::*;
    use crate::arbitrary::whole_model;

    const MAGIC: &[u8] = b"TACITA";

    #[test]
    fn a_saved_model_loads_unchanged_and_only_its_owner_reads_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.tacita");
        for seed in 0..5 {
            let model = whole_model(seed).with_onnx(vec![1, 2, 3]);
            model.save(&path).unwrap();
            let loaded = Model::load(&path).unwrap();
            assert_eq!((loaded.card(), loaded.onnx()), (model.card(), model.onnx()));
            assert!(loaded.to_bytes() == model.to_bytes());
        }
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let bytes = whole_model(1).to_bytes();
        for at in 0..bytes.len() {
            let expected =
                if at < MAGIC.len() { FormatError::NotAModel } else { FormatError::Damaged };
            let mut flipped = bytes.to_vec();
            flipped[at] ^= 1 << (at % 8);
            assert_eq!(Model::from_bytes(&flipped).unwrap_err(), expected);
            assert_eq!(Model::from_bytes(&bytes[..at]).unwrap_err(), expected);
        }
    }

    #[test]
    fn another_format_is_named() {
        let mut bytes = [MAGIC, &7_u16.to_le_bytes()].concat();
        bytes.extend(digest(&SHA256, &bytes).as_ref());
        assert_eq!(Model::from_bytes(&bytes).unwrap_err(), FormatError::OtherFormat(7));
    }
}

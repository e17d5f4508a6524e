//! A site's half: counting its rows.

use std::borrow::Borrow;
use std::sync::Arc;

use tacita_models::wisard::count;

use super::{Layout, Phase, Training};
use crate::algorithm::Member;
use crate::units::Margins;
use crate::{Error, Examples, Outcome, Request, Result, SecretRng, Words, classification};

pub(super) struct WisardMember<E> {
    training: Arc<Training>,
    margins: Margins,
    examples: E,
}

impl<E: Borrow<Examples>> WisardMember<E> {
    pub fn new(training: Arc<Training>, examples: E) -> Result<Self> {
        let rows = &examples.borrow().rows;
        let has_gap = |row: &[f32]| row.iter().fold(false, |any, value| any | value.is_nan());
        if !training.settings.survey.is_by_value()
            && let Some(row) = rows.iter().position(has_gap)
        {
            return Err(Error::Data(format!("row {}: an image cannot have gaps (NaN)", row + 1)));
        }
        Ok(Self { margins: Margins::of(&training.job, rows), training, examples })
    }
}

impl<E: Borrow<Examples> + Send> Member for WisardMember<E> {
    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        _: &mut Outcome,
    ) -> Result<Words> {
        let (Training { job, settings }, examples) = (&*self.training, self.examples.borrow());
        Ok(match settings.phases[request.step as usize] {
            Phase::Units => self.margins.term(secret),
            Phase::ClassRows => Words::U64(classification::class_rows(job, examples)),
            Phase::Survey(look) => settings.survey.term(look, &examples.rows, request)?,
            Phase::Cells => {
                let layout: Layout = request.parse_detail()?;
                ensure!(layout.fits(settings), Error::MalformedRequest);
                let (encoder, values) = (layout.encoder(&settings.schema), examples.rows.values());
                Words::U32(count(&layout.wisard, encoder, values, examples.labels()))
            }
        })
    }
}

//! Receipts under every schedule, and clients that want one for something else.

use tacita_crypto::identity::Identity;
use tacita_plan::Card;
use tacita_plan::card::CardHash;

use super::*;

/// A connection with receipts, to a model that has a real head and answers `codes`.
struct Office {
    pair: Pair,
    served: Served,
    codes: Vec<u32>,
    notary: Notary,
}

const ROWS: usize = 2;

impl Office {
    fn all() -> impl Iterator<Item = Self> {
        (0..).filter_map(|seed| {
            let served = serve_model(arbitrary::whole_model(seed));
            let (card, codes) =
                (served.model().card(), arbitrary::codes(plan(&served), ROWS, seed));
            let is_answered =
                plain(&served, &codes).iter().flatten().all(|it| card.is_told_by_cells(it));
            (is_answered && layers(plan(&served)) > 0).then_some(())?;
            let subject = Subject { card: card.hash(), client: Identity::generate().public() };
            let (mut pair, notary) =
                (Pair::open(), Notary { identity: Identity::generate(), subject });
            pair.server.0.issue_receipts(notary.clone());
            pair.client.0.expect_receipts();
            Some(Self { pair, served, codes, notary })
        })
    }

    fn card(&self) -> &Card {
        self.served.model().card()
    }

    fn ask(&mut self, query: &Query) -> Vec<Receipt> {
        let ((), outputs, _) = self.pair.run(
            |session, channel| session.answer(channel, &self.served, query),
            |session, channel| session.query(channel, query, &self.codes),
        );
        receipts(&outputs)
    }

    fn holds(&self, receipt: &Receipt) -> bool {
        self.holds_for(receipt, self.notary.subject)
    }

    fn holds_for(&self, receipt: &Receipt, subject: Subject) -> bool {
        receipt.verify(self.card(), &subject, &[self.notary.identity.public()]).is_some()
    }
}

fn receipts(Outputs { numbers, proofs, .. }: &Outputs) -> Vec<Receipt> {
    let rows = numbers.chunks(numbers.len() / ROWS).zip(proofs.chunks(proofs.len() / ROWS));
    rows.map(|(outputs, proof)| Receipt { outputs: outputs.into(), rams: 0, proof: proof.into() })
        .collect()
}

#[test]
fn every_schedule_gives_receipts_and_so_does_preparing() {
    for (seed, mut office) in (1..8).zip(Office::all()) {
        let served = office.served.clone();
        let mut all = office.ask(&mixture(plan(&served), ROWS, Trust::Nobody, seed));
        all.extend(office.ask(&one_way(&served, Engine::Boolean, ROWS)));
        let (kept, prepared, _) =
            office.pair.prepare(&served, &one_way(&served, Engine::Hybrid, ROWS));
        let ((), outputs, _) = office.pair.run(
            |session, channel| session.answer_prepared(channel, kept),
            |session, channel| session.query_prepared(channel, prepared, &office.codes),
        );
        all.extend(receipts(&outputs));
        assert!(all.iter().all(|receipt| office.holds(receipt)), "{seed}");
        let answers: Opened = all.into_iter().map(|it| Some(it.outputs)).collect();
        assert_eq!(answers, [(); 3].map(|()| plain(&served, &office.codes)).concat());
    }
}

#[test]
fn a_receipt_holds_for_one_answer_card_client_server_and_time() {
    for mut office in Office::all().take(4) {
        let (served, subject) = (office.served.clone(), office.notary.subject);
        let receipt = office.ask(&one_way(&served, Engine::Hybrid, ROWS)).remove(0);
        let changed = |change: &dyn Fn(&mut Receipt)| {
            let mut forged = receipt.clone();
            change(&mut forged);
            office.holds(&forged)
        };
        assert!(changed(&|_| ()));
        for (place, bit) in (0..receipt.outputs.len().min(4)).flat_map(|at| [(at, 0), (at, 31)]) {
            assert!(!changed(&|it| it.outputs[place] ^= 1 << bit));
        }
        // A token, a commitment, the time and the signature: no byte is free to say anything else.
        for byte in [0, 16, receipt.proof.len() - 72, receipt.proof.len() - 1] {
            assert!(!changed(&|it| it.proof[byte] ^= 1));
        }
        assert!(!changed(&|it| it.rams = 1));
        assert!(!changed(&|it| it.outputs.push(0)));
        assert!(!changed(&|it| it.proof.clear()));

        let stranger = Identity::generate().public();
        assert!(!office.holds_for(&receipt, Subject { client: stranger, ..subject }));
        assert!(!office.holds_for(&receipt, Subject { card: CardHash([0; 32]), ..subject }));
        assert!(receipt.verify(office.card(), &subject, &[stranger]).is_none());
    }
}

#[test]
fn a_row_whose_seal_did_not_open_has_no_receipt_even_for_its_true_answer() {
    for mut office in Office::all().take(4) {
        let served = office.served.clone();
        let query = one_way(&served, Engine::Hybrid, ROWS);
        // The last input is the share of the check, so the outputs' labels are the honest ones.
        let (last, mut spoil) = (layers(plan(&served)) + 1, |shares: &mut [u32], _| shares[0] ^= 1);
        let outputs = office.pair.deviate(
            &served,
            &query,
            &office.codes,
            last,
            Deviation::Numbers(&mut spoil),
        );
        let truths = plain(&served, &office.codes).into_iter().flatten();
        let claims = receipts(&outputs).into_iter().zip(truths);
        let holds: Vec<_> =
            claims.map(|(it, outputs)| office.holds(&Receipt { outputs, ..it })).collect();
        assert_eq!(holds, [false, true]);
    }
}

//! Where a term's inputs, weights and sums lie in polynomials (Huang, Lu, Hong, Ding 2022).
//!
//! A *tile* is some rows of the batch by a rectangle of outputs. It has a ciphertext for each
//! *block* of input channels, where each phase is a channel, and a reply for each block of output
//! channels. A *pass* is the tiles that the server holds at once, which share each weight's transform.

use std::ops::Range;

use tacita_crypto::lattice::Suite;
use tacita_plan::geometry::Geometry;

use super::cut::{Cut, part, sizes};

/// Ciphertexts and replies in one batch.
pub(super) const MOST_POLYNOMIALS: usize = 1 << 24;
/// The ciphertexts of one tile, which the server must hold together.
const MOST_BLOCKS: usize = 512;
/// A pass takes further tiles up to this many, or this many ciphertexts.
const PASS: (usize, usize) = (8, 256);
/// The most blocks of outputs that the server works on at once, each on a core.
pub(super) const MOST_WORKERS: usize = 4;
/// Shorter transforms would save no more.
const MOST_SPACING: usize = 16;

/// What steps 1 and 2 take. Computing is that of both sides together, in units of 4096
/// coefficients modulo one prime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Bytes from the client.
    pub upload: u64,
    /// Bytes from the server.
    pub download: u64,
    /// Forward and inverse transforms.
    pub ntts: u64,
    /// Pointwise products.
    pub products: u64,
    /// The most bytes that either side holds.
    pub memory: u64,
}

impl Work {
    /// In bytes, counting its computing as what 100 Mbit/s would carry meanwhile.
    pub(super) fn price(self) -> u64 {
        self.upload + self.download + 128 * self.ntts + 32 * self.products
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Packing {
    geometry: Geometry,
    rows: usize,
    /// Of the image's rows, and of its columns.
    cuts: [Cut; 2],
    tile_rows: usize,
    /// The channels of a block.
    inputs: usize,
    outputs: usize,
}

/// One coefficient that holds an input.
#[derive(Clone, Copy)]
pub(super) struct Replica {
    pub place: usize,
    pub row: usize,
    pub input: usize,
    /// Where it is in its tile's windows, row after row.
    pub within: usize,
}

/// A tile as a convolution of its own, for each of its rows.
pub(super) struct Window {
    pub rows: Range<usize>,
    pub geometry: Geometry,
    /// Along each axis: the tile's number, and its first input.
    origin: [(usize, usize); 2],
}

impl Packing {
    /// The cheapest for `rows` rows, if any fits.
    pub fn choose(geometry: Geometry, rows: usize, suite: Suite) -> Option<Self> {
        let cuts @ [down, across] = [geometry.rows, geometry.columns].map(Cut::whole);
        let first = Self { geometry, rows, cuts, tile_rows: 1, inputs: 1, outputs: 1 };
        let room = suite.degree() / first.channels().div_ceil(MOST_BLOCKS);
        // Larger tiles are cheaper but for what rounding up wastes, so only the largest are tried.
        let images = down.options(room).flat_map(|down| {
            across.options(room / down.pitch).take(4).map(move |across| [down, across])
        });
        let tilings = images.flat_map(|cuts @ [down, across]| {
            let most =
                if down.tiles * across.tiles <= 4 { room / (down.pitch * across.pitch) } else { 1 };
            // A few empty rows can buy a wider spacing.
            let padded = move |size: usize| {
                let more = [4, 8].map(|it| size.next_multiple_of(it));
                let is_few = move |&it: &usize| size < it && it <= most.min(size + size / 4);
                std::iter::once(size).chain(more.into_iter().filter(is_few))
            };
            let sizes = sizes(rows, most).take(8).flat_map(padded);
            sizes.map(move |tile_rows| Self { cuts, tile_rows, ..first })
        });
        let all = tilings.flat_map(|tiling| {
            let room = suite.degree() / tiling.area();
            sizes(geometry.output_channels(), room).filter_map(move |outputs| {
                Some(Self {
                    inputs: sizes(first.channels(), room / outputs).next()?,
                    outputs,
                    ..tiling
                })
            })
        });
        let is_bounded = |it: &Self| {
            let blocks = it.input_blocks() + it.output_blocks();
            it.input_blocks() <= MOST_BLOCKS
                && it.tiles().saturating_mul(blocks) <= MOST_POLYNOMIALS
        };
        all.filter(is_bounded).min_by_key(|packing| packing.work(suite, 1).price())
    }

    /// As one of a stage's `terms`. Its memory is what it needs beyond [`Self::held_bytes`].
    pub fn work(&self, suite: Suite, terms: usize) -> Work {
        let [ciphertexts, replies, tiles, pass, pairs] =
            [self.ciphertexts(), self.replies(), self.tiles(), self.pass(), self.pairs()]
                .map(|it| it as u64);
        let (degree, inputs) = (suite.degree() as u64, (self.rows * self.geometry.inputs()) as u64);
        let workers = MOST_WORKERS.min(self.output_blocks()) as u64;
        let in_pass = (pass * self.input_blocks() as u64 + workers * (pass + 2) - 2) * 32 * degree;
        let of_weights = 2 * pairs * tiles.div_ceil(pass) / self.spacing() as u64;
        Work {
            upload: ciphertexts * suite.ciphertext_bytes(),
            download: replies * suite.reply_bytes(terms),
            ntts: (4 * ciphertexts + 8 * replies + of_weights) * (degree >> 12),
            products: (6 * ciphertexts + 5 * replies + 4 * pairs * tiles) * (degree >> 12),
            memory: (in_pass + 16 * self.sums() as u64).max(4 * ciphertexts * degree + 20 * inputs),
        }
    }

    /// What the client keeps from steps 1 and 2. The server keeps no more.
    pub fn held_bytes(&self, degree: usize) -> u64 {
        8 * (self.ciphertexts() * degree + self.sums()) as u64
    }

    pub fn tiles(&self) -> usize {
        self.rows.div_ceil(self.tile_rows) * self.cuts[0].tiles * self.cuts[1].tiles
    }

    pub fn input_blocks(&self) -> usize {
        self.channels().div_ceil(self.inputs)
    }

    pub fn output_blocks(&self) -> usize {
        self.geometry.output_channels().div_ceil(self.outputs)
    }

    pub fn ciphertexts(&self) -> usize {
        self.tiles() * self.input_blocks()
    }

    pub fn replies(&self) -> usize {
        self.tiles() * self.output_blocks()
    }

    pub fn sums(&self) -> usize {
        self.rows * self.geometry.outputs()
    }

    /// The tiles of each pass.
    pub fn passes(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.tiles().div_ceil(self.pass())).map(|pass| part(self.tiles(), self.pass(), pass))
    }

    /// The ciphertexts of some tiles.
    pub fn ciphertexts_of(&self, tiles: Range<usize>) -> Range<usize> {
        tiles.start * self.input_blocks()..tiles.end * self.input_blocks()
    }

    /// How many coefficients hold inputs.
    pub fn copies(&self) -> usize {
        self.rows * self.geometry.input_channels() * self.cuts[0].copies() * self.cuts[1].copies()
    }

    /// The most in one ciphertext.
    pub fn most_copies(&self) -> usize {
        self.inputs * self.tile_rows * self.cuts[0].most_copies() * self.cuts[1].most_copies()
    }

    /// Bounds the 1-norm of all the weights that feed one reply, given bounds on the weights of one
    /// output channel, and on those of one output that meet no padding.
    pub fn norm(&self, of_channel: u64, of_output: Option<u64>) -> u128 {
        let cover = (self.cuts[0].cover() * self.cuts[1].cover()) as u64;
        self.outputs as u128
            * u128::from(of_output.map_or(of_channel, |it| of_channel.min(cover * it)))
    }

    pub fn window(&self, tile: usize) -> Window {
        let [down, across] = &self.cuts;
        let (rest, column) = (tile / across.tiles, tile % across.tiles);
        let ((top, rows), (left, columns)) =
            (down.window(rest % down.tiles), across.window(column));
        Window {
            rows: part(self.rows, self.tile_rows, rest / down.tiles),
            geometry: Geometry { rows, columns, ..self.geometry },
            origin: [(rest % down.tiles, top), (column, left)],
        }
    }

    /// The inputs in one of the term's ciphertexts.
    pub fn replicas(&self, ciphertext: usize) -> impl Iterator<Item = Replica> {
        let ([down, across], channels) = (&self.cuts, self.geometry.input_channels());
        let Window { rows, geometry: window, origin: [(tile_y, top), (tile_x, left)] } =
            self.window(ciphertext / self.input_blocks());
        self.block(ciphertext % self.input_blocks()).flat_map(
            move |(start, channel, [phase_y, phase_x])| {
                let (ys, xs) = (down.slots(tile_y, phase_y), across.slots(tile_x, phase_x));
                let lines =
                    rows.clone().enumerate().flat_map(move |row| ys.clone().map(move |y| (row, y)));
                lines.flat_map(move |((member, row), slot_y)| {
                    let y = down.input(tile_y, phase_y, slot_y);
                    xs.clone().map(move |slot_x| {
                        let x = across.input(tile_x, phase_x, slot_x);
                        let line = member * window.rows.input + y - top;
                        Replica {
                            place: start + (member * down.pitch + slot_y) * across.pitch + slot_x,
                            row,
                            input: (y * self.geometry.columns.input + x) * channels + channel,
                            within: (line * window.columns.input + x - left) * channels + channel,
                        }
                    })
                })
            },
        )
    }

    /// Each line of a window's outputs: where it starts in a channel's coefficients, and the sums
    /// that it has, in all channels.
    pub fn lines(
        &self,
        window: &Window,
        row: usize,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let ([down, across], geometry) = (self.cuts, self.geometry);
        let (member, xs) = (row - window.rows.start, across.outputs(window.origin[1].0));
        down.outputs(window.origin[0].0).enumerate().map(move |(slot_y, y)| {
            let line = (row * geometry.rows.output + y) * geometry.columns.output;
            let [first, end] = [xs.start, xs.end].map(|x| (line + x) * geometry.output_channels());
            ((member * down.pitch + slot_y) * across.pitch, first..end)
        })
    }

    /// The coefficients of a reply that hold sums, each with its sum's index.
    pub fn results(&self, tile: usize, block: usize) -> impl Iterator<Item = (usize, usize)> {
        let (window, channels) = (self.window(tile), self.geometry.output_channels());
        let (own, step) = (part(channels, self.outputs, block), self.inputs * self.area());
        window.rows.clone().flat_map(move |row| self.lines(&window, row)).flat_map(
            move |(start, sums)| {
                let own = own.clone();
                (start..).zip(sums.step_by(channels)).flat_map(move |(place, sum)| {
                    own.clone()
                        .enumerate()
                        .map(move |(member, channel)| (place + member * step, sum + channel))
                })
            },
        )
    }

    /// The input blocks that share a group with an output block.
    pub fn feeding(&self, block: usize) -> Range<usize> {
        let outputs = part(self.geometry.output_channels(), self.outputs, block);
        let (group, width) =
            (self.geometry.outputs_per_group, self.channels() / self.geometry.groups);
        outputs.start / group * width / self.inputs
            ..(outputs.end.div_ceil(group) * width).div_ceil(self.inputs)
    }

    /// A power of two that divides every weight's exponent. Their transforms are that much shorter.
    pub fn spacing(&self) -> usize {
        let is_dense = self.geometry.rows.kernel == 1 && self.geometry.columns.kernel == 1;
        if is_dense { MOST_SPACING.min(1 << self.area().trailing_zeros()) } else { 1 }
    }

    /// Sets `polynomial` to the weights from one block to another. It has a coefficient for every
    /// multiple of `spacing`, which divides [`Self::spacing`].
    pub fn place_weights(
        &self,
        weights: &[i32],
        [from, to]: [usize; 2],
        spacing: usize,
        polynomial: &mut [i64],
    ) {
        let (geometry, [down, across], degree) = (&self.geometry, &self.cuts, polynomial.len());
        let (outputs, step) = (
            part(geometry.output_channels(), self.outputs, to),
            self.inputs * self.area() / spacing,
        );
        polynomial.fill(0);
        for (start, channel, [phase_y, phase_x]) in self.block(from) {
            let first = channel / geometry.inputs_per_group * geometry.outputs_per_group;
            let fed = outputs.start.max(first)..outputs.end.min(first + geometry.outputs_per_group);
            for (tap_y, y) in down.taps(phase_y) {
                for (tap_x, x) in across.taps(phase_x) {
                    let weights = &weights[geometry.first_weight(channel, tap_y, tap_x)..];
                    let back = (start + y * across.pitch + x) >> spacing.ilog2();
                    for output in fed.clone() {
                        let weight = i64::from(weights[output - first]);
                        match ((output - outputs.start) * step).checked_sub(back) {
                            Some(exponent) => polynomial[exponent] = weight,
                            None => polynomial[degree - back] = -weight,
                        }
                    }
                }
            }
        }
    }

    /// The members of an input block: where each starts, its channel, and its phase on each axis.
    fn block(&self, block: usize) -> impl Iterator<Item = (usize, usize, [usize; 2])> {
        let [down, across] = self.cuts.map(|cut| cut.phases);
        part(self.channels(), self.inputs, block).enumerate().map(move |(member, at)| {
            (member * self.area(), at / across / down, [at / across % down, at % across])
        })
    }

    /// The input channels, with each phase as one.
    fn channels(&self) -> usize {
        self.geometry.input_channels() * self.cuts[0].phases * self.cuts[1].phases
    }

    /// The coefficients of one channel.
    fn area(&self) -> usize {
        self.tile_rows * self.cuts[0].pitch * self.cuts[1].pitch
    }

    fn pass(&self) -> usize {
        (PASS.1 / self.input_blocks()).clamp(1, PASS.0).min(self.tiles())
    }

    /// About how many polynomials of weights there are. It is exact with one group.
    fn pairs(&self) -> usize {
        let first = self.feeding(0).len();
        let straddling = usize::from(self.output_blocks() > 1) * self.feeding(1).len();
        self.output_blocks() * first.max(straddling)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IteratorRandom};

    use super::super::tests::geometry;
    use super::*;

    /// Any packing, not only a cheap one.
    fn arbitrary(random: &mut StdRng) -> Packing {
        let (geometry, rows) = (geometry(7, random), random.random_range(1..=3));
        let cuts = [geometry.rows, geometry.columns].map(|axis| {
            let whole = Cut::whole(axis);
            if random.random() { whole } else { whole.options(99).choose(random).unwrap() }
        });
        let (tile_rows, outputs) = (
            random.random_range(1..=rows + 1),
            random.random_range(1..=geometry.output_channels()),
        );
        let packing = Packing { geometry, rows, cuts, tile_rows, inputs: 1, outputs };
        Packing { inputs: random.random_range(1..=packing.channels()), ..packing }
    }

    #[test]
    fn any_packing_gives_each_sum_once_in_a_ring_that_it_just_fits() {
        let random = &mut StdRng::seed_from_u64(0);
        for _ in 0..1500 {
            let packing @ Packing { geometry, rows, .. } = arbitrary(random);
            let degree =
                packing.inputs * packing.outputs * packing.area() + random.random_range(0..2) * 3;
            let weights: Vec<i32> =
                (0..geometry.weights()).map(|_| random.random_range(-99..99)).collect();
            let inputs: Vec<i64> =
                (0..rows * geometry.inputs()).map(|_| random.random_range(1..99)).collect();
            let taps = |sum: usize| geometry.taps(sum % geometry.outputs()).flatten();
            let widest = (0..geometry.outputs())
                .map(|sum| taps(sum).map(|tap| weights[tap.weight].unsigned_abs()).sum::<u32>());
            let norm = packing.norm(u64::MAX, widest.max().map(u64::from));

            let mut copies = 0;
            let ciphertexts: Vec<Vec<_>> = (0..packing.ciphertexts())
                .map(|ciphertext| packing.replicas(ciphertext).collect())
                .inspect(|held: &Vec<_>| copies += held.len())
                .collect();
            assert_eq!(copies, packing.copies());
            assert!(ciphertexts.iter().all(|held| held.len() <= packing.most_copies()));

            let (mut sums, mut factor) = (vec![None; packing.sums()], vec![0; degree]);
            for (tile, to) in
                (0..packing.replies()).map(|it| (it % packing.tiles(), it / packing.tiles()))
            {
                let (mut reply, mut own_norm) = (vec![0; degree], 0);
                for from in packing.feeding(to) {
                    let spacing = if degree.is_multiple_of(packing.spacing()) {
                        packing.spacing()
                    } else {
                        1
                    };
                    let factor = &mut factor[..degree / spacing];
                    packing.place_weights(&weights, [from, to], spacing, factor);
                    for (exponent, &weight) in factor.iter().enumerate().filter(|it| *it.1 != 0) {
                        own_norm += u128::from(weight.unsigned_abs());
                        for copy in &ciphertexts[tile * packing.input_blocks() + from] {
                            let (at, input) = (
                                exponent * spacing + copy.place,
                                inputs[copy.row * geometry.inputs() + copy.input],
                            );
                            reply[at % degree] +=
                                if at < degree { weight * input } else { -weight * input };
                        }
                    }
                }
                assert!(own_norm <= norm, "{packing:?}");
                packing
                    .results(tile, to)
                    .for_each(|(place, sum)| assert!(sums[sum].replace(reply[place]).is_none()));
            }
            for (sum, found) in sums.into_iter().enumerate() {
                let inputs = &inputs[sum / geometry.outputs() * geometry.inputs()..];
                let expected =
                    taps(sum).map(|tap| i64::from(weights[tap.weight]) * inputs[tap.input]);
                assert_eq!(found, Some(expected.sum()), "{packing:?}");
            }
        }
    }
}

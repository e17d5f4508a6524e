//! AES-128 on the best instructions at hand.
//!
//! A [`Job`] is written once against [`Cipher`] and compiled for each back end, so that its own
//! arithmetic stays in the registers that AES uses.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

use aes::Aes128Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};

use super::{Block, Vector, carryless};

/// A way to compute AES that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Native(x86::Instructions),
}

impl Backend {
    /// Narrowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let kinds = std::iter::once(Kind::Portable);
        #[cfg(target_arch = "x86_64")]
        let kinds = kinds.chain(x86::Instructions::detect().map(Kind::Native));
        kinds.map(Self)
    }

    /// The one with the widest registers.
    pub fn fastest() -> Self {
        Self::available().last().unwrap_or(Self(Kind::Portable))
    }

    /// Runs a job that needs the back end's registers, but no key.
    #[inline]
    pub(crate) fn run(self, job: impl Job) {
        Keys::new(self, &[]).run(job);
    }

    /// Lets the compiler vectorise `work` for the back end. Mark it `#[inline(always)]`.
    #[inline]
    pub(crate) fn vectorise(self, work: impl FnOnce()) {
        struct Plain<F>(F);

        impl<F: FnOnce()> Job for Plain<F> {
            #[inline(always)]
            fn run<C: Cipher>(self, _: &[C]) {
                self.0();
            }
        }

        self.run(Plain(work));
    }

    /// What reports call it.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Kind::Native(instructions) => instructions.name(),
        }
    }
}

/// AES under one key, and the other instructions that come with it.
pub trait Cipher: Sized {
    type Vector: Vector;

    fn encrypt(&self, blocks: &mut [Self::Vector]);

    /// Encrypts each vector under its own key.
    fn encrypt_each<const N: usize>(keys: &[Self; N], blocks: &mut [Self::Vector; N]);

    /// The next vectors of counter mode.
    #[inline(always)]
    fn count<const N: usize>(&self, counter: &mut Self::Vector) -> [Self::Vector; N] {
        let mut stream = [*counter; N];
        for vector in &mut stream {
            *vector = *counter;
            *counter = counter.advance(Self::Vector::BLOCKS as u64);
        }
        self.encrypt(&mut stream);
        stream
    }

    /// The product of two polynomials over GF(2), in parts that start at bits 0, 64 and 128.
    fn carryless(a: Self::Vector, b: Self::Vector) -> [Self::Vector; 3];

    /// A hint that `place` will soon be read.
    #[inline(always)]
    fn prefetch<T>(_place: &T) {}
}

/// A loop around AES. Mark `run` `#[inline(always)]`, so that it gets the back end's instructions.
pub trait Job {
    fn run<C: Cipher>(self, keys: &[C]);

    /// Whether it has too few blocks to pay for registers of 512 bits.
    fn is_short(&self) -> bool {
        false
    }
}

/// Expanded keys, wiped when dropped.
pub enum Keys {
    Portable(Vec<Aes128Enc>),
    #[cfg(target_arch = "x86_64")]
    Native(x86::Keys),
}

impl Keys {
    pub fn new(backend: Backend, keys: &[Block]) -> Self {
        match backend.0 {
            Kind::Portable => Self::Portable(keys.iter().map(portable_key).collect()),
            #[cfg(target_arch = "x86_64")]
            Kind::Native(instructions) => Self::Native(x86::Keys::new(instructions, keys)),
        }
    }

    pub fn replace_first(&mut self, key: Block) {
        match self {
            Self::Portable(keys) => keys[0] = portable_key(&key),
            #[cfg(target_arch = "x86_64")]
            Self::Native(keys) => keys.replace_first(key),
        }
    }

    #[inline]
    pub fn run(&self, job: impl Job) {
        match self {
            Self::Portable(keys) => run_portable(keys, job),
            #[cfg(target_arch = "x86_64")]
            Self::Native(keys) => keys.run(job),
        }
    }
}

#[inline(never)]
fn run_portable(keys: &[Aes128Enc], job: impl Job) {
    job.run(keys);
}

fn portable_key(key: &Block) -> Aes128Enc {
    Aes128Enc::new(&key.to_bytes().into())
}

impl Cipher for Aes128Enc {
    type Vector = Block;

    #[inline(never)]
    fn encrypt(&self, blocks: &mut [Block]) {
        self.encrypt_blocks(Array::cast_slice_from_core_mut(bytemuck::cast_slice_mut(blocks)));
    }

    fn encrypt_each<const N: usize>(keys: &[Self; N], blocks: &mut [Block; N]) {
        for (key, block) in keys.iter().zip(blocks) {
            Cipher::encrypt(key, std::slice::from_mut(block));
        }
    }

    fn carryless(a: Block, b: Block) -> [Block; 3] {
        carryless::product(a, b)
    }
}

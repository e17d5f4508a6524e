//! Functions of one value, written as short straight-line programs.

/// No formula has more steps than this.
pub const MAX_STEPS: usize = 64;

/// Steps that each read earlier ones; the last is the result. Truth is 1 and falsehood 0.
#[derive(Clone)]
pub struct Formula {
    steps: Vec<Step>,
}

/// Lists of numbers repeat along the row: place `p` uses entry `p % len`.
#[derive(Clone)]
pub enum Step {
    Input,
    Constant(Vec<f64>),
    Affine { of: usize, scale: Vec<f64>, offset: Vec<f64> },
    Clip { of: usize, low: f64, high: f64 },
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    Choose { condition: usize, then: usize, otherwise: usize },
}

/// Defines an enum of functions, each named as its ONNX operator is.
macro_rules! functions {
    ($kind:ident($($argument:ident),+) { $($name:ident => $body:expr,)+ }) => {
        /// An elementwise ONNX operator.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind {
            $($name,)+
        }

        impl $kind {
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($name) => Some(Self::$name),)+
                    _ => None,
                }
            }

            pub fn at(self, $($argument: f64),+) -> f64 {
                match self {
                    $(Self::$name => $body,)+
                }
            }
        }
    };
}

functions!(Unary(x) {
    Abs => x.abs(),
    Acos => libm::acos(x),
    Acosh => libm::acosh(x),
    Asin => libm::asin(x),
    Asinh => libm::asinh(x),
    Atan => libm::atan(x),
    Atanh => libm::atanh(x),
    Ceil => x.ceil(),
    Cos => libm::cos(x),
    Cosh => libm::cosh(x),
    Erf => libm::erf(x),
    Exp => libm::exp(x),
    Floor => x.floor(),
    Log => libm::log(x),
    Not => f64::from(x == 0.0),
    Reciprocal => x.recip(),
    Round => x.round_ties_even(),
    Sigmoid => super::Transform::Sigmoid.at(x),
    Sign => if x == 0.0 { 0.0 } else { x.signum() },
    Sin => libm::sin(x),
    Sinh => libm::sinh(x),
    Softplus => super::Transform::Softplus.at(x),
    Sqrt => x.sqrt(),
    Tan => libm::tan(x),
    Tanh => libm::tanh(x),
});

functions!(Binary(x, y) {
    Add => x + y,
    And => f64::from(x != 0.0 && y != 0.0),
    Div => x / y,
    Equal => f64::from(x == y),
    Greater => f64::from(x > y),
    GreaterOrEqual => f64::from(x >= y),
    Less => f64::from(x < y),
    LessOrEqual => f64::from(x <= y),
    Max => x.max(y),
    Min => x.min(y),
    Mul => x * y,
    Or => f64::from(x != 0.0 || y != 0.0),
    PRelu => if x < 0.0 { x * y } else { x },
    Pow => libm::pow(x, y),
    Sub => x - y,
    Xor => f64::from((x != 0.0) != (y != 0.0)),
});

impl Binary {
    /// Whether the result is a truth value.
    pub fn is_predicate(self) -> bool {
        use Binary::*;
        matches!(self, And | Equal | Greater | GreaterOrEqual | Less | LessOrEqual | Or | Xor)
    }
}

impl Step {
    /// The steps that this one reads.
    pub fn operands(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Input | Self::Constant(_) => vec![],
            Self::Affine { of, .. } | Self::Clip { of, .. } | Self::Unary(_, of) => vec![of],
            Self::Binary(_, left, right) => vec![left, right],
            Self::Choose { condition, then, otherwise } => vec![condition, then, otherwise],
        }
    }

    /// How many numbers the step's lists hold.
    pub fn size(&self) -> usize {
        self.lists().iter().map(|list| list.len()).sum()
    }

    fn lists(&self) -> Vec<&[f64]> {
        match self {
            Self::Constant(numbers) => vec![numbers],
            Self::Affine { scale, offset, .. } => vec![scale, offset],
            _ => vec![],
        }
    }
}

impl Formula {
    /// `None` if there are no steps or too many, or if one reads ahead or has an empty list.
    pub fn new(mut steps: Vec<Step>) -> Option<Self> {
        let sound = steps.iter_mut().enumerate().all(|(index, step)| {
            step.operands().iter().all(|operand| **operand < index)
                && step.lists().iter().all(|list| !list.is_empty())
        });
        (sound && (1..=MAX_STEPS).contains(&steps.len())).then_some(Self { steps })
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether it ends by dividing, or by a power, so that it may be infinitely steep somewhere.
    pub fn may_have_pole(&self) -> bool {
        matches!(
            self.steps.iter().rfind(|step| !matches!(step, Step::Affine { .. })),
            Some(Step::Unary(Unary::Reciprocal, _) | Step::Binary(Binary::Div | Binary::Pow, ..))
        )
    }

    /// After how many places all the lists repeat together.
    pub fn variants(&self) -> usize {
        self.steps.iter().flat_map(Step::lists).fold(1, |period, list| {
            (period..).step_by(period).find(|n| n.is_multiple_of(list.len())).unwrap_or(period)
        })
    }

    pub fn at(&self, place: usize, x: f64) -> f64 {
        let here = |list: &[f64]| if let [only] = list { *only } else { list[place % list.len()] };
        let mut results = [0.0; MAX_STEPS];
        for (index, step) in self.steps.iter().enumerate() {
            results[index] = match *step {
                Step::Input => x,
                Step::Constant(ref numbers) => here(numbers),
                Step::Affine { of, ref scale, ref offset } => {
                    results[of] * here(scale) + here(offset)
                }
                Step::Clip { of, low, high } => results[of].max(low).min(high),
                Step::Unary(function, of) => function.at(results[of]),
                Step::Binary(function, left, right) => function.at(results[left], results[right]),
                Step::Choose { condition, then, otherwise } => {
                    results[if results[condition] != 0.0 { then } else { otherwise }]
                }
            };
        }
        results[self.steps.len() - 1]
    }
}

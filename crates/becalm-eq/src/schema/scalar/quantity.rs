//! Resource quantities, such as `500m` and `1.5Gi`.

use bumpalo::Bump;

use crate::value::Node;

/// The smallest powers of ten that are stored. Finer amounts round away from zero.
pub(super) const NANO: i64 = -9;
pub(super) const MILLI: i64 = -3;

const MAX_LENGTH: usize = 256;
const MAX_EXPONENT: i64 = 9999;
const SYNTAX: &str = "it must be a number with an optional suffix, such as 500m, 1.5Gi or 1e3";
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, PartialEq)]
enum Suffix {
    /// A power of ten, by name.
    Decimal(i64),
    /// A power of ten, as `e3`.
    Exponent(i64),
    /// A power of 1024.
    Binary(usize),
}

/// A quantity as it was written.
struct Written<'t> {
    negative: bool,
    /// Without leading zeros.
    whole: &'t str,
    fraction: &'t str,
    suffix: Suffix,
}

pub(super) fn stored_form<'a>(
    arena: &'a Bump,
    value: Node<'a>,
    finest: i64,
) -> Result<Node<'a>, &'static str> {
    let text: &'a str = match value {
        Node::Str(text) => text.trim_matches(' '),
        Node::Int(number) => arena.alloc_str(&number.to_string()),
        // The two forms in which Go writes a float.
        Node::Float(number) if (1e-6..1e21).contains(&number.abs()) => {
            arena.alloc_str(&number.to_string())
        }
        Node::Float(number) => arena.alloc_str(&format!("{number:e}")),
        _ => return Err(SYNTAX),
    };
    let written = Written::parse(text)?;
    Ok(Node::Str(if written.is_kept(finest) {
        text
    } else {
        arena.alloc_str(&written.canonical(finest))
    }))
}

/// Which of two resource quantities, strings or numbers, is the larger. It is `None` if either cannot be
/// read. Amounts that agree in their first fifteen digits are equal.
///
/// ```
/// use serde_json::json;
///
/// assert!(becalm_eq::compare_quantities(&json!("1G"), &json!("1Gi")).unwrap().is_lt());
/// assert!(becalm_eq::compare_quantities(&json!("1024Mi"), &json!(1 << 30)).unwrap().is_eq());
/// ```
pub fn compare_quantities(
    a: &serde_json::Value,
    b: &serde_json::Value,
) -> Option<std::cmp::Ordering> {
    let amount = |value: &serde_json::Value| {
        let Some(text) = value.as_str() else { return value.as_f64() };
        let Written { negative, whole, fraction, suffix } =
            Written::parse(text.trim_matches(' ')).ok()?;
        let (exponent, power) = match suffix {
            Suffix::Decimal(exponent) | Suffix::Exponent(exponent) => (exponent, 0),
            Suffix::Binary(power) => (0, power as i32),
        };
        let number: f64 =
            format!("{}0{whole}.{fraction}e{exponent}", if negative { "-" } else { "" })
                .parse()
                .ok()?;
        Some(number * 1024f64.powi(power))
    };
    amount(a)?.partial_cmp(&amount(b)?)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

impl<'t> Written<'t> {
    fn parse(text: &'t str) -> Result<Self, &'static str> {
        if text.len() > MAX_LENGTH {
            return Err("it is longer than 256 bytes");
        }
        if text.is_empty() {
            return Err(SYNTAX);
        }
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let suffix = if let Some(index) = DECIMAL_SUFFIXES.iter().position(|suffix| *suffix == rest)
        {
            Suffix::Decimal(NANO + 3 * index as i64)
        } else if let Some(power) = BINARY_SUFFIXES.iter().position(|suffix| *suffix == rest) {
            Suffix::Binary(power)
        } else {
            let exponent: i64 = rest
                .strip_prefix(['e', 'E'])
                .and_then(|digits| digits.parse().ok())
                .ok_or(SYNTAX)?;
            if !(-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent) {
                return Err("its exponent is beyond 9999");
            }
            Suffix::Exponent(exponent)
        };
        Ok(Self {
            negative: text.starts_with('-'),
            whole: whole.trim_start_matches('0'),
            fraction,
            suffix,
        })
    }

    /// The server keeps the text when a quick look suggests that it is canonical. That look lets
    /// `+1`, `01Gi` and `1.500` through.
    fn is_kept(&self, finest: i64) -> bool {
        let Self { whole, fraction, .. } = self;
        match self.suffix {
            Suffix::Binary(power) => {
                fraction.is_empty()
                    && whole.len() + 3 * power <= 14
                    && whole.parse::<u64>().is_ok_and(|number| number % 8 != 0)
            }
            Suffix::Decimal(exponent) | Suffix::Exponent(exponent) => {
                let scale = exponent - fraction.len() as i64;
                let zeros = whole
                    .bytes()
                    .chain(fraction.bytes())
                    .rev()
                    .take_while(|digit| *digit == b'0')
                    .count();
                !whole.is_empty()
                    && whole.len() + fraction.len() <= 18
                    && scale >= finest
                    && scale % 3 == 0
                    && zeros < 3
            }
        }
    }

    fn canonical(&self, finest: i64) -> String {
        let mut amount = Decimal::new(self.whole, self.fraction);
        match self.suffix {
            Suffix::Decimal(exponent) | Suffix::Exponent(exponent) => amount.exponent += exponent,
            Suffix::Binary(power) => (0..power).for_each(|_| amount.multiply_add(1024, 0)),
        }
        amount.round_up(finest);
        if amount.digits.is_empty() {
            return "0".into();
        }
        let sign = if self.negative { "-" } else { "" };
        if let (Suffix::Binary(_), Some(mut bytes @ 1024..)) =
            (self.suffix, amount.capped_integer())
        {
            let mut power = 0;
            while bytes % 1024 == 0 {
                bytes /= 1024;
                power += 1;
            }
            return format!("{sign}{bytes}{}", BINARY_SUFFIXES[power]);
        }
        let padding = amount.exponent.rem_euclid(3);
        let exponent = amount.exponent - padding;
        let suffix = match self.suffix {
            Suffix::Exponent(_) if exponent != 0 => &format!("e{exponent}"),
            // Past `E` the server loses the suffix.
            _ => {
                DECIMAL_SUFFIXES.get(((exponent - NANO) / 3) as usize).copied().unwrap_or_default()
            }
        };
        let digits: String =
            amount.digits.iter().rev().map(|digit| char::from(b'0' + digit)).collect();
        format!("{sign}{digits}{}{suffix}", "0".repeat(padding as usize))
    }
}

/// `digits`, least significant first, times ten to the `exponent`.
struct Decimal {
    digits: Vec<u8>,
    exponent: i64,
}

impl Decimal {
    fn new(whole: &str, fraction: &str) -> Self {
        let digits =
            whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
        Self { digits, exponent: -(fraction.len() as i64) }
    }

    fn multiply_add(&mut self, factor: u32, mut carry: u32) {
        for digit in &mut self.digits {
            carry += u32::from(*digit) * factor;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            self.digits.push((carry % 10) as u8);
            carry /= 10;
        }
    }

    /// Rounds, and leaves no zero at either end.
    fn round_up(&mut self, finest: i64) {
        if self.exponent < finest {
            let excess = self.digits.len().min((finest - self.exponent) as usize);
            let inexact = self.digits.drain(..excess).any(|digit| digit != 0);
            self.exponent = finest;
            self.multiply_add(1, inexact.into());
        }
        let zeros = self.digits.iter().take_while(|digit| **digit == 0).count();
        self.digits.drain(..zeros);
        self.exponent += zeros as i64;
        while self.digits.pop_if(|digit| *digit == 0).is_some() {}
    }

    /// The amount if it is whole, or the cap on binary amounts if it is beyond that.
    fn capped_integer(&self) -> Option<i64> {
        let whole = self.digits.iter().skip(usize::try_from(-self.exponent).unwrap_or(0));
        let zeros = std::iter::repeat_n(&0, usize::try_from(self.exponent).unwrap_or(0));
        let exact = whole
            .rev()
            .chain(zeros)
            .try_fold(0_i64, |sum, digit| sum.checked_mul(10)?.checked_add((*digit).into()));
        match exact {
            None | Some(i64::MAX) => Some(i64::MAX),
            exact => exact.filter(|_| self.exponent >= 0),
        }
    }
}

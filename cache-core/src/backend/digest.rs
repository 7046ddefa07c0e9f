//! The names that a store knows keys and tags by. They are part of the stored format.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::error::StoreError;

/// What a store sees of a key or a tag. `Display` and `FromStr` use lower-case hex.
///
/// `Debug` hides it, because a plain digest of a guessable key gives the key away.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

impl Digest {
    /// A digest that was stored as bytes.
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The digest's bytes.
    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Fills the last 64 bytes of `text`, of which the rest is ASCII, and returns it all.
    pub(crate) fn write_hex<'a, const N: usize>(&self, text: &'a mut [u8; N]) -> &'a str {
        hex::encode_to_slice(self.0, &mut text[N - 64..]).expect("two digits for each byte");
        str::from_utf8(text).expect("it is ASCII")
    }

    pub(crate) fn sha256(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

/// As numbers, which fast hashers take in fewer steps than bytes.
impl Hash for Digest {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        for half in self.0.as_chunks().0 {
            state.write_u128(u128::from_le_bytes(*half));
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.write_hex(&mut [0; 64]))
    }
}

impl FromStr for Digest {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        let mut bytes = [0; 32];
        decode_hex(text, &mut bytes).map_err(StoreError::new)?;
        Ok(Self(bytes))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Digest({})", crate::redact::Redacted(self))
    }
}

/// Takes exactly 64 digits. The decoder alone would also take `0x` before them.
pub(crate) fn decode_hex(text: &str, bytes: &mut [u8; 32]) -> Result<(), hex::FromHexError> {
    match text.len() {
        64 => hex::decode_to_slice(text, bytes),
        _ => Err(hex::FromHexError::InvalidStringLength),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_exactly_64_digits() {
        let digits = "a7".repeat(32);
        assert_eq!(digits.parse().ok(), Some(Digest([0xa7; 32])));
        for text in [format!("0x{digits}"), format!("0x{}", &digits[2..])] {
            assert!(text.parse::<Digest>().is_err(), "{text}");
        }
    }
}

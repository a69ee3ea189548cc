//! The client's side of SCRAM (RFC 5802). As in Kafka, the password is used as it is, without
//! the SASLprep that general libraries apply.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use aws_lc_rs::rand::{self, SystemRandom};
use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

use crate::config::Mechanism;

/// The iteration counts that Kafka allows. Fewer would weaken the proof, and more would block a
/// thread.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=16_384;

pub(super) struct Scram {
    hmac: hmac::Algorithm,
    pbkdf2: pbkdf2::Algorithm,
    user: String,
    nonce: String,
    extensions: String,
}

impl Scram {
    pub fn begin(
        mechanism: Mechanism,
        user: &str,
        extensions: &BTreeMap<String, String>,
    ) -> Result<Self, &'static str> {
        let (hmac, pbkdf2) = match mechanism {
            Mechanism::ScramSha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
            _ => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        };
        let random = rand::generate::<[u8; 24]>(&SystemRandom::new());
        let random = random.map_err(|_| "the system gives no random numbers")?;
        Ok(Self {
            hmac,
            pbkdf2,
            user: user.replace('=', "=3D").replace(',', "=2C"),
            nonce: BASE64.encode(random.expose()),
            extensions: (extensions
                .iter()
                .map(|(name, value)| format!(",{name}={value}")))
            .collect(),
        })
    }

    pub fn first_message(&self) -> String {
        format!("n,,{}", self.introduction())
    }

    /// Returns the client's final message, and the answer that a broker that knows the password
    /// must give.
    pub fn prove(&self, challenge: &str, password: &str) -> Result<(String, String), &'static str> {
        let field = |name: &str| {
            challenge
                .split(',')
                .find_map(|field| field.strip_prefix(name))
        };
        let fields = || {
            let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
            let count: NonZeroU32 = field("i=")?.parse().ok()?;
            let salt = BASE64.decode(field("s=")?).ok()?;
            ITERATIONS
                .contains(&count.get())
                .then_some((nonce, salt, count))
        };
        let (nonce, salt, count) = fields().ok_or("its SCRAM challenge is not valid")?;

        let hash = self.hmac.digest_algorithm();
        let mut salted = vec![0; hash.output_len()];
        pbkdf2::derive(self.pbkdf2, count, &salt, password.as_bytes(), &mut salted);
        let sign = |key: &[u8], text: &str| {
            let tag = hmac::sign(&hmac::Key::new(self.hmac, key), text.as_bytes());
            tag.as_ref().to_vec()
        };
        // `biws` is `n,,` in Base64: no channel binding.
        let unproved = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{unproved}", self.introduction());
        let client_key = sign(&salted, "Client Key");
        let signature = sign(digest::digest(hash, &client_key).as_ref(), &transcript);
        let proof = client_key.iter().zip(signature).map(|(a, b)| a ^ b);
        let proof = BASE64.encode(proof.collect::<Vec<_>>());
        let theirs = BASE64.encode(sign(&sign(&salted, "Server Key"), &transcript));
        Ok((format!("{unproved},p={proof}"), format!("v={theirs}")))
    }

    fn introduction(&self) -> String {
        format!("n={},r={}{}", self.user, self.nonce, self.extensions)
    }
}

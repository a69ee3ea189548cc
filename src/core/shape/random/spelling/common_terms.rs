//! Lowers the cost of terms such as `k8s` and `svc`, which are far more common in names than their
//! letters suggest.

use std::sync::LazyLock;

use super::Cost;

/// The terms, separated by spaces. The list is model-written.
const TERMS: &str = "\
    api app cdc db dc dev lib log prd prod sql stg svc sync test tx txn uat a11y i18n l10n m17n \
    o11y k8s k3s b2b b2c e2e p2p s3 ec2 db2 hl7 2fa 2d 3d v1 v2 v3 v4 v5 log4j slf4j neo4j 4j \
    utf8 utf16 ipv4 ipv6 md5 sha1 sha256 mp3 mp4 oauth2 w3c aws gcp jdk n8n io org com qt py js \
    gtk kde kf5 krb5 i2c dpi x11 x64 x86 i386 amd64 arm64 aarch64 armhf mips mipsisa ppc64 \
    riscv64 s390x gnu eabi euw1 euw2 euc1 use1 use2 usw1 usw2 apse apne qa tst srv kfk etl web \
    large xlarge qwerty asdf edi beef cafe dead face feed";

/// A term costs at most this many bits, plus [`BYTE_BITS`] for each of its bytes.
const TERM_BITS: f32 = 6.0;
const BYTE_BITS: f32 = 0.7;

/// Lowers the cost of each common term in `id`.
pub(super) fn discount(id: &[u8], costs: &mut [Cost]) {
    static BY_INITIAL: LazyLock<[Vec<&[u8]>; 256]> = LazyLock::new(|| {
        let terms = || TERMS.split(' ').map(str::as_bytes);
        std::array::from_fn(|initial| {
            terms()
                .filter(|term| usize::from(term[0]) == initial)
                .collect()
        })
    });
    for (start, initial) in id.iter().enumerate() {
        for term in &BY_INITIAL[usize::from(initial.to_ascii_lowercase())] {
            let range = start..start + term.len();
            if id
                .get(range.clone())
                .is_some_and(|text| is_term(text, term))
            {
                let costs = &mut costs[range];
                let cap = TERM_BITS + BYTE_BITS * term.len() as f32;
                let scale = cap / costs.iter().map(|cost| cost.bits).sum::<f32>();
                costs
                    .iter_mut()
                    .for_each(|cost| cost.bits *= scale.min(1.0));
            }
        }
    }
}

/// Whether `text` is `term` in lower case, capitalised or in upper case.
fn is_term(text: &[u8], term: &[u8]) -> bool {
    text.eq_ignore_ascii_case(term)
        && (text[1..] == term[1..] || !text.iter().any(u8::is_ascii_lowercase))
}

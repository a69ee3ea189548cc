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

const SLOTS: usize = 32 * 32;

/// Lowers the cost of each common term in `id`.
pub(super) fn discount(id: &[u8], costs: &mut [Cost]) {
    static BY_INITIALS: LazyLock<Vec<Vec<&[u8]>>> = LazyLock::new(|| {
        let mut table = vec![Vec::new(); SLOTS];
        for term in TERMS.split(' ').map(str::as_bytes) {
            table[slot(term)].push(term);
        }
        table
    });
    let by_initials = &*BY_INITIALS;
    for (start, initials) in id.windows(2).enumerate() {
        for term in &by_initials[slot(initials)] {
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

/// A number below [`SLOTS`] for the first two bytes of `text`, which is the same in either case.
fn slot(text: &[u8]) -> usize {
    usize::from(text[0] % 32) * 32 + usize::from(text[1] % 32)
}

/// Whether `text` is `term` in lower case, capitalised or in upper case.
fn is_term(text: &[u8], term: &[u8]) -> bool {
    text.eq_ignore_ascii_case(term)
        && (text[1..] == term[1..] || !text.iter().any(u8::is_ascii_lowercase))
}

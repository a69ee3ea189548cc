//! Finds what is known by its form: UUIDs, written times, ULIDs and pod names.

use std::sync::LazyLock;

use regex::Regex;

use super::{HEXADECIMAL, POD_SUFFIX, RandomPart, TIMESTAMP, TOKEN, UUID};

struct Form {
    kind: &'static str,
    /// Its first group is the part. It may use [`TERMS`].
    pattern: &'static str,
    /// What a pattern cannot say about the part.
    confirm: fn(&str) -> bool,
}

const TERMS: [(&str, &str); 14] = [
    ("HEX", "[0-9A-Fa-f]"),
    ("YEAR", "20[0-9]{2}"),
    ("MONTH", "(?:0[1-9]|1[0-2])"),
    ("DAY", "(?:0[1-9]|[12][0-9]|3[01])"),
    ("HOUR", "(?:[01][0-9]|2[0-3])"),
    ("SIXTY", "[0-5][0-9]"),
    // An hour with nothing to mark it as one: 00 would begin an ordinal, and 20 a year.
    ("BARE", "(?:0[1-9]|1[0-9]|2[1-3])"),
    // A minute that a person would not pick.
    ("UNEVEN", "(?:[0-5][1-9]|[1245]0)"),
    (
        "NAMED",
        "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}",
    ),
    (
        "WEEK",
        "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},?[ _-])?",
    ),
    ("FRACTION", "(?:[.,][0-9]{1,9}|[-_:][0-9]{3,9})?"),
    (
        "ZONE",
        "(?:[ _][AP]M)?(?:Z|[ _]?(?:GMT|UTC)?\\+[01][0-9]:?[034][05]\
            |(?:[ _]|GMT| GMT)-[01][0-9][03]0|-[01][0-9]:[03]0)?\
            (?: [A-Z]{1,3}[TC]\\b|_(?:UTC|GMT))?",
    ),
    // Kubernetes leaves out the vowels, and the digits that look like them.
    ("SAFE", "[bcdfghj-np-tv-xz24-9]"),
    // Where a number ends.
    ("STOP", "(?:$|[^0-9])"),
];

const FORMS: [Form; 17] = [
    Form {
        kind: UUID,
        pattern: "(HEX{8}(?:(?:%2[Dd]|[[:punct:] ])HEX{4}){3}\
            (?:%2[Dd]|[[:punct:] ])?HEX{12})",
        confirm: |_| true,
    },
    // Byte by byte, or cut short after the version.
    Form {
        kind: UUID,
        pattern: "((?:HEX{2}[-: ]){15}HEX{2}\
            |HEX{8}[-_]HEX{4}[-_][147]HEX{3}(?:[-_][89abAB]HEX{3})?)(?:$|[^0-9A-Za-z])",
        confirm: |part| part.contains(char::is_alphabetic),
    },
    // A date alone names a migration or a campaign. With a time of day, it names a start.
    Form {
        kind: TIMESTAMP,
        pattern: "(YEAR[-_./]?MONTH[-_./]?DAY[-_.:/ Tt]HOUR\
            (?:[-_.:h]SIXTY[-_.:m]SIXTY|SIXTYSIXTY(?:[0-9]{3}){0,3})FRACTIONZONE)STOP",
        confirm: is_after_midnight,
    },
    // The same, to the minute.
    Form {
        kind: TIMESTAMP,
        pattern: "(YEAR[-_./]?MONTH[-_./]?DAY(?:[Tt]HOUR[-:]?|[-_ ]HOUR:|[-_]BARE)UNEVENZONE)STOP",
        confirm: |_| true,
    },
    // Where every joint is the same, the two numbers may as well be a partition and an ordinal.
    Form {
        kind: TIMESTAMP,
        pattern: "(YEAR[-.]MONTH[-.]DAY[_ ]BARE[-_.h]UNEVENZONE)STOP",
        confirm: |_| true,
    },
    // As Chinese, Japanese and Korean write it.
    Form {
        kind: TIMESTAMP,
        pattern: "(YEAR[年년] ?[01]?[0-9][月월] ?[0-3]?[0-9][日일][ _-]?[0-2]?[0-9]\
            (?:[時时시] ?[0-5]?[0-9][分분] ?[0-5]?[0-9][秒초]|:SIXTY:SIXTY))",
        confirm: is_after_midnight,
    },
    // The day or the month first, or the year in two digits.
    Form {
        kind: TIMESTAMP,
        pattern: "((?:[0-3]?[0-9][-./][0-3]?[0-9][-./]YEAR,?[-_ T][0-2]?[0-9][-.:]SIXTY[-.:]SIXTY\
            |(?:[0-3][0-9][0-3][0-9]YEAR|[23][0-9]MONTHDAY)[-_T]HOURSIXTYSIXTY)FRACTIONZONE)STOP",
        confirm: is_after_midnight,
    },
    // The same with no joint at all. One AWS account in 3,000 reads so.
    Form {
        kind: TIMESTAMP,
        pattern: "(?:^|[^0-9A-Fa-f])((?:2[4-9]|3[0-3])MONTHDAYHOURSIXTYSIXTY)\\b",
        confirm: |part| !part.ends_with("0000"),
    },
    // RFC 2822, and web servers' logs.
    Form {
        kind: TIMESTAMP,
        pattern: "(WEEK[0-3]?[0-9][-_/ ]NAMED[-_/ ]YEAR[-_: ]\
            HOUR[-_.:]SIXTY[-_.:]SIXTYFRACTIONZONE)",
        confirm: is_after_midnight,
    },
    // Java's and JavaScript's `Date.toString`, and `ctime`.
    Form {
        kind: TIMESTAMP,
        pattern: "(WEEKNAMED[-_ ]{1,2}[0-3]?[0-9],?[-_ ](?:YEAR,?[-_ ])?\
            [0-2]?[0-9][_:]SIXTY[_:]SIXTYFRACTIONZONE(?:[-_ ](?:[A-Z]{3,4}[-_ ])?YEAR)?)",
        confirm: is_after_midnight,
    },
    // Without a date, only a fraction of a second tells a clock from a schedule.
    Form {
        kind: TIMESTAMP,
        pattern: "(HOUR:SIXTY:SIXTY\\.[0-9]{3,9})",
        confirm: is_after_midnight,
    },
    // A CronJob's minute, then the pod's own five characters.
    Form {
        kind: POD_SUFFIX,
        pattern: "[-_.]((?:2[5-9]|3[0-9])[0-9]{6}[-_.]SAFE{5})(?:$|[^a-z])",
        confirm: |_| true,
    },
    // A Deployment's template hash, then the same.
    Form {
        kind: POD_SUFFIX,
        pattern: "[-_.]([4-9bcdf]{6,10}[-_.]SAFE{5})",
        confirm: |part| part.len() > 13 || is_mixed(part),
    },
    // Other controllers draw the hash from the whole alphabet.
    Form {
        kind: POD_SUFFIX,
        pattern: "-(SAFE{8,10}-SAFE{5})",
        confirm: is_mixed,
    },
    // A name that would pass 63 characters loses the end of its hash, and the hyphen.
    Form {
        kind: POD_SUFFIX,
        pattern: "^[[:ascii:]]{47,120}?-([4-9bcdf]{4,10}SAFE{5})\\b",
        confirm: |part| is_mixed(part) && !part.bytes().all(|byte| byte.is_ascii_hexdigit()),
    },
    // A ULID or a TypeID: the time in base 32, then random characters.
    Form {
        kind: TOKEN,
        pattern: "(01[A-HJKMNP-TV-Z][0-9A-HJKMNP-TV-Z]{23}|01[a-hjkmnp-tv-z][0-9a-hjkmnp-tv-z]{23})",
        confirm: |part| is_mixed(part) && !part[..16].bytes().all(|byte| byte.is_ascii_hexdigit()),
    },
    // Java's `Object.toString`.
    Form {
        kind: HEXADECIMAL,
        pattern: "[A-Z][a-z0-9]{1,30}@([1-7][0-9a-f]{7}|[1-9a-f][0-9a-f]{6})(?:$|[^0-9A-Za-z])",
        confirm: |part| !super::number::is_date(part.as_bytes()),
    },
];

pub(super) fn find(id: &str) -> Option<RandomPart> {
    static PATTERNS: LazyLock<[Regex; FORMS.len()]> = LazyLock::new(|| FORMS.map(compile));
    FORMS.iter().zip(&*PATTERNS).find_map(|(form, pattern)| {
        // Most ids match nothing, and this allocates nothing to say so.
        if !pattern.is_match(id) {
            return None;
        }
        let mut parts = pattern.captures_iter(id).filter_map(|found| found.get(1));
        let part = parts.find(|part| (form.confirm)(part.as_str()))?;
        Some(RandomPart {
            kind: form.kind,
            range: part.range(),
        })
    })
}

fn compile(form: Form) -> Regex {
    let expand = |pattern: String, (term, meaning): &(&str, &str)| pattern.replace(term, meaning);
    let pattern = TERMS.iter().fold(form.pattern.to_owned(), expand);
    // A Unicode word boundary would take the slow engine on ids outside ASCII.
    Regex::new(&pattern.replace("\\b", "(?-u:\\b)")).expect("a valid regex")
}

/// Whether letters and digits take turns, as they seldom do in a name.
fn is_mixed(part: &str) -> bool {
    let characters = || part.bytes().filter(u8::is_ascii_alphanumeric);
    let pairs = characters().zip(characters().skip(1));
    let turns = pairs.filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit());
    turns.count() >= 3
}

/// Midnight is where a person starts a replay, and not when a process happens to start.
fn is_after_midnight(part: &str) -> bool {
    let midnights = ["00:00:00", "00-00-00", "T000000", "-000000", "_000000"];
    !midnights.iter().any(|midnight| part.contains(midnight))
}

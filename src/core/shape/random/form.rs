//! Finds random parts that have a fixed format: UUIDs, timestamps, ULIDs and pod names.

use std::sync::LazyLock;

use regex::{Match, Regex};

use super::{HEXADECIMAL, POD_SUFFIX, RandomPart, TIMESTAMP, TOKEN, UUID};

/// No timestamp in [`FORMS`] has fewer digits than `Mar 9 4:05:33`.
const MIN_TIMESTAMP_DIGITS: usize = 6;

/// One format of random part.
struct Form {
    kind: &'static str,
    /// A regex for the random part, which may use the names in [`TERMS`]. If the regex also matches
    /// the text around the part, its first group captures the part.
    pattern: &'static str,
    /// A further check on the captured part, for what a regex cannot express.
    confirm: fn(&str) -> bool,
}

/// Names for pieces of regex. [`compile`] replaces each name in a pattern with its piece.
const TERMS: [(&str, &str); 14] = [
    ("<hex>", "[0-9A-Fa-f]"),
    ("<year>", "20[0-9]{2}"),
    ("<month>", "(?:0[1-9]|1[0-2])"),
    ("<day>", "(?:0[1-9]|[12][0-9]|3[01])"),
    ("<hour>", "(?:[01][0-9]|2[0-3])"),
    ("<sixty>", "[0-5][0-9]"),
    // An hour that nothing marks as an hour. It excludes 00, which may begin an ordinal, and 20,
    // which may begin a year.
    ("<bare_hour>", "(?:0[1-9]|1[0-9]|2[1-3])"),
    // A minute that a person would not pick, which is any but 00 and 30.
    ("<uneven_minute>", "(?:[0-5][1-9]|[1245]0)"),
    (
        "<month_name>",
        "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}",
    ),
    (
        "<weekday>",
        "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},?[ _-])?",
    ),
    ("<fraction>", "(?:[.,][0-9]{1,9}|[-_:][0-9]{3,9})?"),
    (
        "<zone>",
        "(?:[ _][AP]M)?(?:Z|[ _]?(?:GMT|UTC)?\\+[01][0-9]:?[034][05]\
            |(?:[ _]|GMT| GMT)-[01][0-9][03]0|-[01][0-9]:[03]0)?\
            (?: [A-Z]{1,3}[TC]\\b|_(?:UTC|GMT))?",
    ),
    // The characters of a generated Kubernetes name, which has no vowels and no digits that look
    // like vowels.
    ("<k8s>", "[bcdfghj-np-tv-xz24-9]"),
    // The end of a number.
    ("<end>", "(?:$|[^0-9])"),
];

/// The formats, in the order in which they are tried.
const FORMS: [Form; 17] = [
    Form {
        kind: UUID,
        pattern: "<hex>{8}(?:(?:%2[Dd]|[[:punct:] ])<hex>{4}){3}\
            (?:%2[Dd]|[[:punct:] ])?<hex>{12}",
        confirm: |_| true,
    },
    // A UUID that is written byte by byte, or is cut short after its version.
    Form {
        kind: UUID,
        pattern: "((?:<hex>{2}[-: ]){15}<hex>{2}\
            |<hex>{8}[-_]<hex>{4}[-_][147]<hex>{3}(?:[-_][89abAB]<hex>{3})?)(?:$|[^0-9A-Za-z])",
        confirm: |part| part.contains(char::is_alphabetic),
    },
    // A date with a time of day. A date alone may name a migration or a campaign, but with a time
    // it probably records when the process started.
    Form {
        kind: TIMESTAMP,
        pattern: "(<year>[-_./]?<month>[-_./]?<day>[-_.:/ Tt]<hour>\
            (?:[-_.:h]<sixty>[-_.:m]<sixty>|<sixty><sixty>(?:[0-9]{3}){0,3})<fraction><zone>)<end>",
        confirm: is_not_midnight,
    },
    // A date with a time to the minute.
    Form {
        kind: TIMESTAMP,
        pattern: "(<year>[-_./]?<month>[-_./]?<day>\
            (?:[Tt]<hour>[-:]?|[-_ ]<hour>:|[-_]<bare_hour>)<uneven_minute><zone>)<end>",
        confirm: |_| true,
    },
    // A date with a time to the minute, set off by a different separator. With one separator
    // throughout, the last two numbers could be a partition and an ordinal.
    Form {
        kind: TIMESTAMP,
        pattern: "(<year>[-.]<month>[-.]<day>[_ ]<bare_hour>[-_.h]<uneven_minute><zone>)<end>",
        confirm: |_| true,
    },
    // A date and a time as Chinese, Japanese and Korean write them.
    Form {
        kind: TIMESTAMP,
        pattern: "(<year>[年년] ?[01]?[0-9][月월] ?[0-3]?[0-9][日일][ _-]?[0-2]?[0-9]\
            (?:[時时시] ?[0-5]?[0-9][分분] ?[0-5]?[0-9][秒초]|:<sixty>:<sixty>))",
        confirm: is_not_midnight,
    },
    // A date and a time with the day or the month first, or with a two-digit year.
    Form {
        kind: TIMESTAMP,
        pattern: "((?:[0-3]?[0-9][-./][0-3]?[0-9][-./]<year>,?[-_ T]\
            [0-2]?[0-9][-.:]<sixty>[-.:]<sixty>\
            |(?:[0-3][0-9][0-3][0-9]<year>|[23][0-9]<month><day>)\
            [-_T]<hour><sixty><sixty>)<fraction><zone>)<end>",
        confirm: is_not_midnight,
    },
    // A two-digit year, a date and a time with no separators. One AWS account number in 3,000 also
    // matches this.
    Form {
        kind: TIMESTAMP,
        pattern: "(?:^|[^0-9A-Fa-f])((?:2[4-9]|3[0-3])<month><day><hour><sixty><sixty>)\\b",
        confirm: |part| !part.ends_with("0000"),
    },
    // The format of RFC 2822, and that of web servers' logs.
    Form {
        kind: TIMESTAMP,
        pattern: "(<weekday>[0-3]?[0-9][-_/ ]<month_name>[-_/ ]<year>[-_: ]\
            <hour>[-_.:]<sixty>[-_.:]<sixty><fraction><zone>)",
        confirm: is_not_midnight,
    },
    // The formats of Java's and JavaScript's `Date.toString`, and of `ctime`.
    Form {
        kind: TIMESTAMP,
        pattern: "(<weekday><month_name>[-_ ]{1,2}[0-3]?[0-9],?[-_ ](?:<year>,?[-_ ])?\
            [0-2]?[0-9][_:]<sixty>[_:]<sixty><fraction><zone>(?:[-_ ](?:[A-Z]{3,4}[-_ ])?<year>)?)",
        confirm: is_not_midnight,
    },
    // A time without a date. Only a fraction of a second shows that it came from a clock and not
    // from a schedule.
    Form {
        kind: TIMESTAMP,
        pattern: "(<hour>:<sixty>:<sixty>\\.[0-9]{3,9})",
        confirm: is_not_midnight,
    },
    // A CronJob's pod: the scheduled time in minutes, then five random characters.
    Form {
        kind: POD_SUFFIX,
        pattern: "[-_.]((?:2[5-9]|3[0-9])[0-9]{6}[-_.]<k8s>{5})(?:$|[^a-z])",
        confirm: |_| true,
    },
    // A Deployment's pod: the template's hash, then five random characters.
    Form {
        kind: POD_SUFFIX,
        pattern: "[-_.]([4-9bcdf]{6,10}[-_.]<k8s>{5})",
        confirm: |part| part.len() > 13 || alternates_letters_and_digits(part),
    },
    // Other controllers draw the hash from the whole alphabet.
    Form {
        kind: POD_SUFFIX,
        pattern: "-(<k8s>{8,10}-<k8s>{5})",
        confirm: alternates_letters_and_digits,
    },
    // A pod name that would exceed 63 characters loses the end of its hash, and the hyphen after
    // it.
    Form {
        kind: POD_SUFFIX,
        pattern: "^[[:ascii:]]{47,120}?-([4-9bcdf]{4,10}<k8s>{5})\\b",
        confirm: |part| {
            alternates_letters_and_digits(part)
                && !part.bytes().all(|byte| byte.is_ascii_hexdigit())
        },
    },
    // A ULID or a TypeID: the time in base 32, then random characters.
    Form {
        kind: TOKEN,
        pattern: "(01[A-HJKMNP-TV-Z][0-9A-HJKMNP-TV-Z]{23}|01[a-hjkmnp-tv-z][0-9a-hjkmnp-tv-z]{23})",
        confirm: |part| {
            alternates_letters_and_digits(part)
                && !part[..16].bytes().all(|byte| byte.is_ascii_hexdigit())
        },
    },
    // The hash code that Java's `Object.toString` appends.
    Form {
        kind: HEXADECIMAL,
        pattern: "[A-Z][a-z0-9]{1,30}@([1-7][0-9a-f]{7}|[1-9a-f][0-9a-f]{6})(?:$|[^0-9A-Za-z])",
        confirm: |part| !super::number::is_date(part.as_bytes()),
    },
];

pub(super) fn find(id: &str) -> Option<RandomPart> {
    static PATTERNS: LazyLock<[Regex; FORMS.len()]> = LazyLock::new(|| FORMS.map(compile));
    let may_have_timestamp = id.bytes().filter(u8::is_ascii_digit).count() >= MIN_TIMESTAMP_DIGITS;
    FORMS.iter().zip(&*PATTERNS).find_map(|(form, pattern)| {
        if !may_have_timestamp && form.kind == TIMESTAMP {
            return None;
        }
        // Capturing a group takes a slower engine than finding a match does, and allocates.
        let is_confirmed = |part: &Match<'_>| (form.confirm)(part.as_str());
        let part = if pattern.captures_len() == 1 {
            pattern.find_iter(id).find(is_confirmed)?
        } else if pattern.is_match(id) {
            let mut parts = pattern.captures_iter(id).filter_map(|found| found.get(1));
            parts.find(is_confirmed)?
        } else {
            return None;
        };
        Some(RandomPart {
            kind: form.kind,
            range: part.range(),
        })
    })
}

fn compile(form: Form) -> Regex {
    let expand = |pattern: String, (term, meaning): &(&str, &str)| pattern.replace(term, meaning);
    let pattern = TERMS.iter().fold(form.pattern.to_owned(), expand);
    // With a Unicode word boundary, the regex crate would use its slow engine on non-ASCII ids.
    Regex::new(&pattern.replace("\\b", "(?-u:\\b)")).expect("a valid regex")
}

/// Whether letters and digits alternate at least three times, which they seldom do in a name.
fn alternates_letters_and_digits(part: &str) -> bool {
    let characters = || part.bytes().filter(u8::is_ascii_alphanumeric);
    let pairs = characters().zip(characters().skip(1));
    let turns = pairs.filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit());
    turns.count() >= 3
}

/// Whether the time is not exactly midnight. A person picks midnight as the start of a replay, but
/// a process seldom starts just then.
fn is_not_midnight(part: &str) -> bool {
    let midnights = ["00:00:00", "00-00-00", "T000000", "-000000", "_000000"];
    !midnights.iter().any(|midnight| part.contains(midnight))
}

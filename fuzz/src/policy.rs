//! Any text is a policy that rules safely, or gets a message that points at one of its lines.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use fencepost_core::base::{Identity, Principal, TransactionalId};
use fencepost_core::policy::{Diagnostic, MatchedRule, Policy, Preset, Source, Trigger};

/// Parts the files of a folder. TOML allows it nowhere.
const NEXT_FILE: char = '\0';
/// Begins an input that is only values. Most changes to a whole file just break its syntax.
const VALUES: char = '=';
const MAX_PRODUCERS: usize = 24;

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some(values) = text.strip_prefix(VALUES) else {
        return check_text(&text);
    };
    let mut values = values.split(' ');
    let [first, second, third] = [(); 3].map(|()| values.next().unwrap_or("*"));
    check_text(&format!(
        "version = 1 # '{third}'
        rule = [
            {{name = 'a', match.transactional_id = '{first}', abort_open_after = '1m'}},
            {{name = 'b', match.transactional_id = '{second}', allowed_ids = '{first}'}},
        ]"
    ));
    let keys = [
        "allowed_ids",
        "expires",
        "holder_ttl",
        "match.source",
        "producer_id_rate",
    ];
    let key = keys[third.len() % keys.len()];
    check_text(&format!(
        "version = 1 # '{second}'\nrule = [{{name = 'a', {key} = '{first}'}}]"
    ));
}

fn check_text(text: &str) {
    let files: Vec<_> = text.split(NEXT_FILE).collect();
    let policy = match compile(&files, "") {
        Ok(policy) => policy,
        Err(error) => return check_diagnostic(&error, &files),
    };
    let commented = compile(&files, "\n# A comment.\n").unwrap();
    assert_eq!(commented.hash, policy.hash);

    let far_future = UNIX_EPOCH + Duration::from_secs(200_000_000_000);
    let mut shadowed = 0;
    for warning in policy.warnings(far_future.into()) {
        check_diagnostic(&warning.diagnostic, &files);
        shadowed += usize::from(warning.kind == "shadowed");
    }
    let mut applied = BTreeSet::new();
    for (client, id) in producers(text) {
        let ruling = policy.matched_rule(&client, id.as_ref());
        check_ruling(&policy, &ruling, &client, id.as_ref());
        applied.insert(ruling.rule.name.clone());
    }
    applied.remove(&policy.default_rule().name);
    assert!(
        applied.len() + shadowed <= policy.rules().len(),
        "a rule applied that is said never to: one of {applied:?}"
    );
}

fn compile(files: &[&str], ending: &str) -> Result<Policy, Diagnostic> {
    let source =
        |(index, text): (usize, _)| Source::new(index.to_string(), [text, ending].concat());
    let sources: Vec<_> = files.iter().copied().enumerate().map(source).collect();
    Policy::compile(&sources)
}

fn check_diagnostic(diagnostic: &Diagnostic, files: &[&str]) {
    let text = files[diagnostic.file.parse::<usize>().unwrap()];
    assert!((1..=text.split('\n').count()).contains(&diagnostic.line));
    assert!(!diagnostic.cause.is_empty());
    let rendered = diagnostic.to_string();
    assert!(rendered.contains(&format!("--> {}", diagnostic.file)));
    assert!(!rendered.contains('\x1b'), "it can drive a terminal");
}

fn check_ruling(
    policy: &Policy,
    ruling: &MatchedRule,
    client: &Identity,
    id: Option<&TransactionalId>,
) {
    let rule = &ruling.rule;
    assert_eq!(ruling.policy, policy.hash);
    let is_default = rule.name == policy.default_rule().name;
    let is_protected = ruling.commits_late() && rule.preset != Some(Preset::Flink);
    let thresholds = ruling.thresholds();
    assert!(!is_protected || thresholds.is_empty());
    if is_default || is_protected {
        assert!(!ruling.clamps());
        let limits = [Trigger::NoWrites, Trigger::Open];
        assert_eq!(limits.map(|limit| thresholds[limit]), [None; 2]);
    }
    for pattern in &rule.allowed_ids {
        // The second answer comes from what the first compiled.
        let allows = || id.map(|id| pattern.matches(id.as_str(), &client.principal));
        assert_eq!(allows(), allows());
    }
}

/// Named after the policy's own strings, since few others would match a rule.
fn producers(text: &str) -> impl Iterator<Item = (Identity, Option<TransactionalId>)> {
    let strings = text.split(['"', '\'']).skip(1).step_by(2);
    let names = strings.take(MAX_PRODUCERS).map(|it| it.replace('*', "x"));
    let names: Vec<_> = names.chain([String::new()]).collect();
    let producer = move |at: usize, operation: usize| {
        let name = |nth: usize| names.get(at + nth * operation).map(String::as_str);
        let source = name(0)?.split('/').next()?.parse();
        let client = Identity {
            principal: Principal::from_name(name(0)?),
            source: source.unwrap_or([10, 0, 0, 1].into()),
            client_id: name(0)?.into(),
        };
        Some((client, name(1).map(TransactionalId::from)))
    };
    let pairs = (0..=MAX_PRODUCERS).flat_map(|at| [(at, 0), (at, 1)]);
    pairs.filter_map(move |(at, operation)| producer(at, operation))
}

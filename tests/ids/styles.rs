//! The ways that people write a name as an id.

pub type Style = (&'static str, fn(&str) -> String);

pub const STYLES: [Style; 6] = [
    ("as they are", str::to_owned),
    ("CamelCase", |name| words(name).map(capitalise).collect()),
    ("UPPER_SNAKE", |name| {
        words(name).collect::<Vec<_>>().join("_").to_uppercase()
    }),
    ("run together", |name| words(name).collect()),
    ("after a prefix", |name| format!("tx-{name}")),
    ("with an ordinal", |name| {
        let ordinal = name.bytes().map(usize::from).sum::<usize>() % 24;
        let joint = ["-", "_", ""][name.len() % 3];
        format!("{name}{joint}{ordinal}")
    }),
];

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric())
}

fn capitalise(word: &str) -> String {
    let mut letters = word.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).collect()
}

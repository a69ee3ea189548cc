//! The clients of a run, and the partitions that each one uses.

use std::ops::Range;
use std::sync::LazyLock;

use testbed::Library::{self, Java, Librdkafka};

pub const TOPIC: &str = "chaos";
pub const PARTITIONS: i32 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Writes short transactions, one after another.
    Writer,
    /// Keeps each transaction open for longer than the threshold, with only a heartbeat to show
    /// that it is alive.
    Idler,
    /// Copies this partition of the writers', with its offsets in the transaction.
    Copier(i32),
    /// Reads every partition at `read_committed`.
    Reader,
}

impl Role {
    /// Each role has its own, so that an idler does not keep the copiers waiting.
    pub fn partitions(self) -> Range<i32> {
        match self {
            Self::Writer => 0..3,
            Self::Copier(_) => 3..6,
            Self::Idler => 6..9,
            Self::Reader => 0..PARTITIONS,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// Its transactional id.
    pub name: &'static str,
    pub library: Library,
    pub role: Role,
}

impl Member {
    /// How its library's default client id begins.
    pub fn client_id_start(self) -> String {
        match (self.library, self.role) {
            (Java, Role::Reader) => format!("consumer-{}", self.name),
            (Java, _) => format!("producer-{}", self.name),
            _ => "rdkafka".to_owned(),
        }
    }
}

/// Each writer waits for the brokers most of the time, so it takes many to keep them busy.
/// librdkafka's are the cheaper to start.
pub static CAST: LazyLock<Vec<Member>> = LazyLock::new(|| {
    let mut cast = Vec::new();
    for (library, prefix, writers, input) in [(Java, "java", 8, 0), (Librdkafka, "rdkafka", 20, 1)]
    {
        let mut add = |title: &str, role| {
            let name = format!("{prefix}-{title}").leak();
            cast.push(Member {
                name,
                library,
                role,
            });
        };
        (0..writers).for_each(|n| add(&format!("writer-{n}"), Role::Writer));
        add("idler", Role::Idler);
        add("copier", Role::Copier(input));
        add("reader", Role::Reader);
    }
    cast
});

pub fn names(wanted: impl Fn(Role) -> bool) -> Vec<&'static str> {
    let members = CAST.iter().filter(|it| wanted(it.role));
    members.map(|it| it.name).collect()
}

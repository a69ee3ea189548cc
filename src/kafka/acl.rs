//! Names an ACL that the proxy's login lacks, with the command that grants it.

use fencepost_core::base::{HostPort, Principal};

use crate::observe::{listed_up_to, shell_word, truncated};

/// A command names no more resources than this.
const MAX_NAMES: usize = 10;

pub struct Acl {
    /// The operations, as `kafka-acls.sh` names them.
    operations: &'static [&'static str],
    /// The resource's type, and its flag.
    resource: (&'static str, &'static str),
    names: Vec<String>,
}

pub const DESCRIBE: &[&str] = &["Describe"];
pub const DESCRIBE_CONFIGS: &[&str] = &["DescribeConfigs"];
pub const READ: &[&str] = &["Read"];
pub const WRITE: &[&str] = &["Write"];
pub const ALTER: &[&str] = &["Alter"];

impl Acl {
    pub fn on_cluster(operations: &'static [&'static str]) -> Self {
        Self::new(operations, ("cluster", "--cluster"), [""; 0])
    }

    pub fn on_topics(
        operations: &'static [&'static str],
        names: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        Self::new(operations, ("Topic", "--topic"), names)
    }

    pub fn on_group(operations: &'static [&'static str], name: &str) -> Self {
        Self::new(operations, ("Group", "--group"), [name])
    }

    pub fn on_id(operations: &'static [&'static str], id: &str) -> Self {
        Self::new(operations, ("TransactionalId", "--transactional-id"), [id])
    }

    fn new(
        operations: &'static [&'static str],
        resource: (&'static str, &'static str),
        names: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let names = names.into_iter().map(|name| name.to_string()).collect();
        Self {
            operations,
            resource,
            names,
        }
    }

    pub(super) fn lacked_by(&self, principal: &Principal, broker: &HostPort) -> String {
        let user = format!("{}{}", Principal::PREFIX, principal.name());
        let (kind, flag) = self.resource;
        let mut command = format!(
            "kafka-acls.sh --bootstrap-server {broker} --add --allow-principal {}",
            shell_word(&user)
        );
        for operation in self.operations {
            command += &format!(" --operation {operation}");
        }
        let resource = if self.names.is_empty() {
            command += &format!(" {flag}");
            kind.to_owned()
        } else {
            let names = Vec::from_iter(self.names.iter().map(|name| truncated(name)));
            for name in names.iter().take(MAX_NAMES) {
                command += &format!(" {flag} {}", shell_word(name));
            }
            let quoted = Vec::from_iter(names.iter().map(|name| format!("`{name}`")));
            format!("{kind} {}", listed_up_to(MAX_NAMES, &quoted))
        };
        let operations = self.operations.join(", ");
        format!("{user} lacks {operations} on the {resource}. Grant it with `{command}`")
    }
}

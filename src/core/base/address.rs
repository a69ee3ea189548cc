//! Parses and prints `HOST:PORT` addresses.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use super::kafka::is_valid_name;

/// A host and a port, such as a broker's address. The host is not resolved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPort {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl FromStr for HostPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some((scheme, _)) = text.split_once("://") {
            return Err(format!("expected HOST:PORT, without the {scheme}:// part"));
        }
        if text.contains(',') {
            return Err(r#"expected one HOST:PORT: write several as ["a:9092", "b:9092"]"#.into());
        }
        let (host, port) = text
            .rsplit_once(':')
            .ok_or("expected HOST:PORT, such as kafka-1:9092")?;
        let port = port.parse().ok().filter(|port| *port != 0);
        Ok(Self {
            port: port.ok_or("the port must be a number from 1 to 65535")?,
            host: parse_host(host)?,
        })
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// Checks that `text` is a host name or an IP address. An IPv6 address is returned without
/// brackets, which is how Kafka's responses write it.
pub fn parse_host(text: &str) -> Result<String, String> {
    let bare = text.trim_start_matches('[').trim_end_matches(']');
    if bare.parse::<Ipv6Addr>().is_ok() {
        return Ok(bare.to_owned());
    }
    if is_valid_name(text, 253) {
        return Ok(text.to_owned());
    }
    Err(format!("{text:?} is not a host name or an IP address"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_prints_as_it_was_written() {
        for text in ["kafka-1.example:9092", "10.0.0.1:1", "[::1]:65535"] {
            assert_eq!(text.parse::<HostPort>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_bad_address_names_its_fault() {
        for (text, cause) in [
            ("kafka", "HOST:PORT"),
            ("kafka:0", "1 to 65535"),
            ("kafka:70000", "1 to 65535"),
            (":9092", "not a host name"),
            ("a:9092,b:9092", "write several as"),
            ("a b:9092", "not a host name"),
            ("PLAINTEXT://kafka:9092", "without the PLAINTEXT://"),
        ] {
            let error = text.parse::<HostPort>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}

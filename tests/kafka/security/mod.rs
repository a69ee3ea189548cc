//! TLS, logins and ACLs, against brokers that have an authorizer.

mod abort_command;
mod client_properties;
mod hidden_by_acls;
mod identities;
mod kerberos;
mod key_files;
mod no_login;
mod on_call;
mod own_login;
mod plain_certificates;
mod principals;
mod quotas;
mod replicas;
mod runbook;
mod sasl;
mod team_tokens;
mod tls;
mod token_command;
mod token_endpoint;

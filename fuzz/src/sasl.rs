//! Whatever the tokens say, only the broker's answer proves a login, and no secret is kept.

use fencepost_core::base::LoginClaim;
use fencepost_core::wire::sasl::{self, Answer, Exchange, Mechanism, Progress, Token};

use super::frames::{declared_len, framed, read_in_parts, some_cuts};

/// Parts the steps of an exchange. It is in no UTF-8 text.
const NEXT_STEP: u8 = 0xff;

pub fn check(input: &[u8]) {
    use Mechanism::{OAuthBearer, Opaque, Plain, Scram};
    check_framing(input);
    check_framing(&framed(input));
    for mechanism in [Plain, Scram, OAuthBearer, Opaque] {
        check_exchange(mechanism, input);
    }
    check_name(&String::from_utf8_lossy(input).replace('\0', ""));
}

fn check_framing(bytes: &[u8]) {
    if let Ok(token) = read_in_parts(bytes, some_cuts(bytes), Token::bare) {
        assert_eq!(Some(token.bare_len()), declared_len(bytes));
        assert_eq!(framed(token.0), bytes[..token.bare_len()]);
    }
    let is_request = read_in_parts(bytes, some_cuts(bytes), sasl::starts_request);
    assert!(!(is_request == Ok(true) && sasl::starts_gssapi(bytes)));
}

/// Each step is a byte that picks the broker's answer, and then the client's token.
fn check_exchange(mechanism: Mechanism, input: &[u8]) {
    let steps = input.split(|byte| *byte == NEXT_STEP);
    let (mut exchange, mut texts) = (Exchange::new(mechanism), Vec::new());
    for (pick, token) in steps.filter_map(<[u8]>::split_first) {
        let answer = [Answer::Empty, Answer::More, Answer::Error][usize::from(pick % 3)];
        texts.push(String::from_utf8_lossy(token));
        exchange.offer(Token(token));
        let proves = match mechanism {
            Mechanism::OAuthBearer => answer == Answer::Empty,
            Mechanism::Scram => answer != Answer::Error && texts.len() > 1,
            Mechanism::Plain | Mechanism::Opaque => answer != Answer::Error,
        };
        let progress = exchange.answer(answer);
        assert_eq!(matches!(progress, Progress::Accepted(_)), proves);
        if let Progress::Accepted(claim) = progress {
            let (first, last) = (&texts[0], &texts[texts.len() - 1]);
            return claim.map_or((), |claim| check_claim(mechanism, claim, first, last));
        }
    }
}

/// It is one field of the token that the broker judged, and not the one with the secret.
fn check_claim(mechanism: Mechanism, claim: LoginClaim, first: &str, last: &str) {
    match (mechanism, claim) {
        (Mechanism::Plain, LoginClaim::Name(name)) => {
            let (_, from_name) = last.split_once('\0').unwrap();
            assert!(from_name.starts_with(&name) && !name.contains('\0'));
        }
        (Mechanism::Scram, LoginClaim::Name(name)) => {
            let mut names = first
                .split(',')
                .filter_map(|field| field.strip_prefix("n="));
            assert!(names.any(|it| it.replace("=2C", ",").replace("=3D", "=") == name));
        }
        (Mechanism::OAuthBearer, LoginClaim::TokenPayload(payload)) => {
            assert!(last.contains(&format!(".{payload}.")));
            assert!(!payload.contains(['.', ' ', '\x01']));
        }
        other => panic!("{other:?}"),
    }
}

/// Any name comes out as a client put it in.
fn check_name(name: &str) {
    let escaped = name.replace('=', "=3D").replace(',', "=2C");
    let plain = format!("\0{name}\0secret");
    let scram = format!("n,a={escaped},n={escaped},r=nonce");
    for (mechanism, tokens) in [
        (Mechanism::Plain, &[&*plain][..]),
        (Mechanism::Scram, &[&scram, "c=biws,r=nonce,n=other,p=x"]),
    ] {
        let (mut exchange, mut progress) = (Exchange::new(mechanism), Progress::Continues);
        for token in tokens {
            exchange.offer(Token(token.as_bytes()));
            progress = exchange.answer(Answer::More);
        }
        assert_eq!(
            progress,
            Progress::Accepted(Some(LoginClaim::Name(name.into())))
        );
    }
}

//! Turns object_store's errors into messages that are fit for a page without a token.
//!
//! Its own texts hold URLs, which may be signed, and the server's answer, which may quote the request with its key and
//! session token. They also hold durations, which would make each attempt look like a new problem.

use super::environment::Variables;
use object_store::client::{HttpError, HttpErrorKind};
use std::error::Error;

const STATUS_MARK: &str = "status code: ";
const MAX_CODE_BYTES: usize = 64;
const MAX_CAUSE_WORDS: usize = 40;

pub(super) fn describe(error: &object_store::Error, variables: &Variables) -> String {
    let causes = || std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source());
    let text = error.to_string();
    let status = text.split_once(STATUS_MARK).and_then(|(_, rest)| rest.get(..3)?.parse::<u16>().ok());
    let described = match status {
        Some(status) => refusal(status, error_code(&text)),
        None => {
            let cause = plain_words(&causes().last().map(ToString::to_string).unwrap_or_default(), variables);
            match causes().find_map(|cause| cause.downcast_ref::<HttpError>()).map(HttpError::kind) {
                Some(HttpErrorKind::Timeout) => "the server did not answer in time".to_owned(),
                Some(HttpErrorKind::Connect) => format!("cannot connect to the server: {cause}"),
                _ if cause.contains("URL scheme is not allowed") => {
                    "the endpoint is not https://; to allow that, set AWS_ALLOW_HTTP, GOOGLE_ALLOW_HTTP or \
                     AZURE_ALLOW_HTTP to true"
                        .to_owned()
                }
                _ => cause,
            }
        }
    };
    // This is where object_store looks for credentials when it is given none.
    match text.contains("169.254.169.254") || text.contains("metadata.google.internal") {
        true => format!("no credentials are set, and the machine's own cannot be had: {described}"),
        false => described,
    }
}

fn refusal(status: u16, code: Option<&str>) -> String {
    let advice = match (status, code) {
        (_, Some("NoSuchBucket" | "ContainerNotFound")) => "; create the bucket",
        (_, Some("RequestTimeTooSkewed")) => "; check this machine's clock",
        (301, _) | (_, Some("AuthorizationHeaderMalformed")) => "; check the region",
        (401 | 403, _) => "; check the credentials, and that they may list, read and write the bucket",
        _ => "",
    };
    format!("the server answered {status}{}{advice}", code.map(|code| format!(" {code}")).unwrap_or_default())
}

/// All three providers name the error in this element.
fn error_code(text: &str) -> Option<&str> {
    let (code, _) = text.split_once("<Code>")?.1.split_once("</Code>")?;
    (code.len() <= MAX_CODE_BYTES && code.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(code)
}

/// The start of a text, without secrets, URLs, markup and whatever it quotes.
fn plain_words(text: &str, variables: &Variables) -> String {
    let text = variables.secrets().fold(text.to_owned(), |text, secret| text.replace(secret, "…"));
    let unquoted = match text.split_once('"') {
        Some((before, rest)) => format!("{before}…{}", rest.rsplit_once('"').unwrap_or_default().1),
        None => text,
    };
    let words = unquoted.split('<').next().unwrap_or_default().split_whitespace().take(MAX_CAUSE_WORDS);
    let is_url = |word: &str| word.contains("://") && !word.starts_with("file:");
    words.map(|word| if is_url(word) { "…" } else { word }).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_request_or_an_answer_holds_is_shown() {
        let variables = Variables(vec![("AZURE_STORAGE_ACCOUNT_KEY".into(), "hunter2".into())]);
        let describe =
            |text: &str| describe(&object_store::Error::Generic { store: "S3", source: text.into() }, &variables);
        assert_eq!(
            describe("PUT http://a/?sig=x in 3ms - status code: 403 Forbidden: <Code>Denied</Code><Token>x</Token>"),
            "the server answered 403 Denied; check the credentials, and that they may list, read and write the bucket"
        );
        assert_eq!(describe("status code: 500 <Code>token=x</Code>"), "the server answered 500");
        assert_eq!(describe("bad key hunter2 for (https://a/?sig=x)"), "bad key … for …");
        assert_eq!(
            describe(r#"invalid type: string "{\"key\": \"x\"}", expected a map"#),
            "invalid type: string …, expected a map"
        );
        assert_eq!(describe("error response: <Token>x</Token>"), "error response:");
    }
}

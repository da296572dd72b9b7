//! Splits a URL that names several Sentinels into ordinary ones.

use anyhow::{Context, Result, ensure};

const FORM: &str = "expected redis+sentinel://[user:password@]host[:port][,...]/service[/db][?sentinel_auth=user:password]";
const PORT_DEFAULT: u16 = 26379;

#[derive(Debug, PartialEq)]
pub struct SentinelUrl {
    pub service: String,
    /// There is at least one.
    pub sentinels: Vec<String>,
    /// The primary's login and database, at the first Sentinel's address.
    pub primary: String,
}

impl SentinelUrl {
    /// `None` for a URL of any other scheme.
    pub fn parse(url: &str) -> Option<Result<Self>> {
        let (scheme, rest) = url.split_once("://")?;
        Some(Self::split(scheme.strip_suffix("+sentinel")?, rest))
    }

    fn split(scheme: &str, rest: &str) -> Result<Self> {
        let (authority, rest) = rest.split_once('/').context(FORM)?;
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (path, query) = rest.split_once('?').unwrap_or((rest, "sentinel_auth="));
        let sentinel_login = query.strip_prefix("sentinel_auth=").context(FORM)?;
        let (service, db) = path.split_once('/').unwrap_or((path, ""));
        ensure!(
            !service.is_empty() && (sentinel_login.is_empty() || sentinel_login.contains(':')),
            FORM
        );
        let with_port =
            |host: &str| match host.rsplit(']').next().is_some_and(|it| it.contains(':')) {
                true => host.into(),
                false => format!("{host}:{PORT_DEFAULT}"),
            };
        let hosts: Vec<String> = hosts.split(',').map(with_port).collect();
        Ok(Self {
            service: service.into(),
            sentinels: hosts
                .iter()
                .map(|host| format!("{scheme}://{sentinel_login}@{host}"))
                .collect(),
            primary: format!("{scheme}://{login}@{}/{db}", hosts[0]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_the_sentinels_login_and_a_port() {
        let url = "rediss+sentinel://ann:p@ss@a,[::1],b:7/jobs/2?sentinel_auth=:word";
        let hosts = ["a:26379", "[::1]:26379", "b:7"];
        let expected = SentinelUrl {
            service: "jobs".into(),
            sentinels: hosts.map(|host| format!("rediss://:word@{host}")).into(),
            primary: "rediss://ann:p@ss@a:26379/2".into(),
        };
        assert_eq!(SentinelUrl::parse(url).unwrap().unwrap(), expected);
        assert!(SentinelUrl::parse("redis://a/0").is_none());
    }

    #[test]
    fn a_url_without_a_service_or_with_an_unknown_option_is_refused() {
        for rest in ["a", "a/", "a/jobs?db=1", "a/jobs?sentinel_auth=word"] {
            assert!(
                SentinelUrl::parse(&format!("redis+sentinel://{rest}")).unwrap().is_err(),
                "{rest}"
            );
        }
    }
}

//! Chooses how to sign requests for Amazon OpenSearch Service and OpenSearch Serverless.

use reqwest::Url;

use super::AwsService;
use crate::AwsOptions;
use crate::net::aws::Signer;

/// The region and the service that a name such as `search-logs.eu-west-1.es.amazonaws.com` gives.
fn named_by(endpoint: &Url) -> Option<(&str, AwsService)> {
    let (name, _) = endpoint.host_str()?.rsplit_once(".amazonaws.com")?;
    let mut labels = name.rsplit('.');
    let label = labels.next()?;
    let (_, service) = AwsService::NAMED.into_iter().find(|(name, _)| *name == label)?;
    Some((labels.next()?, service))
}

pub(super) fn signer_for(
    options: &AwsOptions,
    service: Option<AwsService>,
    endpoint: &Url,
) -> Signer {
    let (named_region, named_service) = named_by(endpoint).unzip();
    let service = service.or(named_service).unwrap_or(AwsService::Domain);
    Signer::new(options, service.name(), named_region)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_name_gives_what_the_settings_leave_out() {
        let cases = [
            ("search-logs-a1.eu-west-1.es.amazonaws.com", Some("eu-west-1"), AwsService::Domain),
            ("vpc-logs.cn-north-1.es.amazonaws.com.cn", Some("cn-north-1"), AwsService::Domain),
            ("a1b2.us-east-2.aoss.amazonaws.com", Some("us-east-2"), AwsService::Serverless),
            ("front.eu-west-1.elb.amazonaws.com", None, AwsService::Domain),
            ("logs.aoss.example.com", None, AwsService::Domain),
        ];
        for (host, region, service) in cases {
            let url = Url::parse(&format!("https://{host}")).unwrap();
            let signer = signer_for(&AwsOptions::default(), None, &url);
            assert_eq!(
                (signer.options.region.as_deref(), &*signer.service),
                (region, service.name())
            );

            let set = AwsOptions { region: Some("set".into()), ..AwsOptions::default() };
            let signer = signer_for(&set, Some(AwsService::Serverless), &url);
            assert_eq!((signer.options.region, &*signer.service), (set.region, "aoss"));
        }
    }
}

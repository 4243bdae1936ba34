"""The SDKs' own clients. Each has a loopback URL and made-up credentials, so it looks for none."""

KEY = "sk-test-4f9d2c"


def openai(root, **options):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=f"{root}/v1", **{"api_key": KEY, **options})


def azure(root, **options):
    from openai import AsyncAzureOpenAI

    entra = {"azure_ad_token_provider": lambda: KEY}
    return AsyncAzureOpenAI(azure_endpoint=root, api_version="2026-10-01", **entra, **options)


def anthropic(root, **options):
    from anthropic import AsyncAnthropic

    return AsyncAnthropic(base_url=root, api_key=KEY, **options)


def bedrock(root, **options):
    from anthropic import AsyncAnthropicBedrock

    keys = {"aws_access_key": "AKIATEST", "aws_secret_key": "made-up", "aws_session_token": KEY}
    return AsyncAnthropicBedrock(base_url=root, aws_region="us-east-1", **keys, **options)


def vertex(root, **options):
    from anthropic import AsyncAnthropicVertex

    place = {"base_url": f"{root}/v1", "region": "global", "project_id": "p"}
    return AsyncAnthropicVertex(access_token=KEY, **place, **options)


CLIENTS = {
    "openai-client": ("openai", openai),
    "azure-client": ("azure", azure),
    "anthropic-client": ("anthropic", anthropic),
    "bedrock-client": ("anthropic", bedrock),
    "vertex-client": ("anthropic", vertex),
}

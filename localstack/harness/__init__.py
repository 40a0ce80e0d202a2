"""Deploys infra/ on an AWS emulator, with no Docker and no network."""

#!/usr/bin/env bash
# Sends one webhook, signed by the Standard Webhooks scheme, and prints the answer.
#
#   send-webhook.sh SERVER_URL SECRET_FILE DELIVERY_ID BODY
#
# openssl takes the key on its command line, so use this only where nobody else can list processes.
set -euo pipefail

url=$1 secret=$(cat "$2") id=$3 body=$4

key=$(printf %s "${secret#whsec_}" | openssl base64 -d -A | od -An -v -tx1 | tr -d ' \n')
now=$(date +%s)
signature=$(printf '%s.%s.%s' "$id" "$now" "$body" |
  openssl dgst -sha256 -mac HMAC -macopt "hexkey:$key" -binary | openssl base64 -A)

curl --silent --show-error --fail-with-body --max-time 30 "$url/webhooks/generic" \
  --header "content-type: application/json" \
  --header "webhook-id: $id" \
  --header "webhook-timestamp: $now" \
  --header "webhook-signature: v1,$signature" \
  --data-raw "$body"
echo

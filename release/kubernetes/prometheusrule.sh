#!/bin/sh
# Prints monitoring/prometheusrule.yaml, since a kustomization cannot include a plain rule file.
cat <<END
# Made by \`make rules\` from release/prometheus, which has the comments.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: schedblame
spec:
  groups:
END
cd "$(dirname "$0")/../prometheus" || exit
sed '/^ *#/d; /^groups:/d; /^$/d; s/^/  /' schedblame.rules.yml schedblame.alerts.yml

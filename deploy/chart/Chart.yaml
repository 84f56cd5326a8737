apiVersion: v2
name: paddock
description: paddock's servers, which run builds as Jobs and workers as KServe InferenceServices
version: 0.2.0
appVersion: 0.2.0

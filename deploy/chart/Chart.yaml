apiVersion: v2
name: paddock
description: paddock's servers, which run builds as Jobs and workers as KServe InferenceServices
version: 0.1.0
appVersion: 0.1.0

import { listAt, objectAt, type JsonObject } from './json.js';

/** v1beta1 keeps these once, in the spec, where every version has the same. */
const SHARED = {
  validation: 'schema',
  subresources: 'subresources',
  additionalPrinterColumns: 'additionalPrinterColumns',
  selectableFields: 'selectableFields',
};

/** Two kinds are not served quite as they are stored. */
export function makeAsServed(object: JsonObject): void {
  const { apiVersion, kind } = object;
  if (apiVersion === 'apiextensions.k8s.io/v1beta1' && kind === 'CustomResourceDefinition')
    liftCrdToV1(object);
  if (apiVersion !== 'apps/v1' || kind !== 'StatefulSet') return;
  for (const template of listAt(object, 'spec', 'volumeClaimTemplates'))
    Object.assign(objectAt(template), { apiVersion: 'v1', kind: 'PersistentVolumeClaim' });
}

/** kube-apiserver stores CRDs as v1beta1, but has not taken that version since 1.22. */
function liftCrdToV1(object: JsonObject): void {
  object.apiVersion = 'apiextensions.k8s.io/v1';
  const spec = objectAt(object, 'spec');
  const versions = listAt(spec, 'versions').map((version) => objectAt(version));
  for (const [inSpec, inVersion] of Object.entries(SHARED)) {
    if (spec[inSpec] !== undefined) for (const version of versions) version[inVersion] = spec[inSpec];
    delete spec[inSpec];
  }
  for (const column of versions.flatMap((version) => listAt(version, 'additionalPrinterColumns')))
    moveField(objectAt(column), 'JSONPath', objectAt(column), 'jsonPath');
  const [conversion, webhook] = [objectAt(spec, 'conversion'), {}];
  moveField(conversion, 'webhookClientConfig', webhook, 'clientConfig');
  moveField(conversion, 'conversionReviewVersions', webhook, 'conversionReviewVersions');
  if (Object.keys(webhook).length > 0) conversion.webhook = webhook;
  delete spec.version;
  if (!spec.preserveUnknownFields) delete spec.preserveUnknownFields;
}

function moveField(from: JsonObject, name: string, to: JsonObject, newName: string): void {
  if (from[name] !== undefined) to[newName] = from[name];
  delete from[name];
}

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/** A self-signed certificate for names such as `IP:192.0.2.1`. `NODE_EXTRA_CA_CERTS` can name its file. */
export function serverCertificate(dir: string, ...names: string[]) {
  const [certFile, keyFile] = [`${dir}/server.crt`, `${dir}/server.key`];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock -days 1'.split(
    ' ',
  );
  const output = ['-addext', `subjectAltName=${names.join()}`, '-out', certFile, '-keyout', keyFile];
  execFileSync('openssl', [...request, ...output], { stdio: 'pipe' });
  return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
}

import type { UploadBackupRequest } from '../../generated/etcdmanager/v1/backup.js';
import { uploadStream, type Uploaded, type UploadOptions } from '../../archive/upload.js';

const LONGEST_FILE_NAME = 255;

/** Stores a snapshot that a caller sends in parts. */
export async function receiveBackup(
  parts: AsyncIterable<UploadBackupRequest>,
  options: Omit<UploadOptions, 'file'>,
): Promise<Uploaded> {
  const rest = parts[Symbol.asyncIterator]();
  const first = await rest.next();
  async function* body(): AsyncGenerator<Buffer> {
    for (let next = first; !next.done; next = await rest.next()) yield next.value.data;
  }
  const { data, fileName } = first.done ? { data: Buffer.alloc(0), fileName: '' } : first.value;
  return uploadStream(data, body(), {
    ...options,
    file: fileName.slice(0, LONGEST_FILE_NAME) || 'the upload',
  });
}
